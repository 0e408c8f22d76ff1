// Shipping methods and tax zones.

import { formatMoney } from "../js/index.js";
import { at } from "./api.js";
import { card, link } from "./dom.js";
import { editor } from "./editor.js";
import { flag, pairs, percent, places, price, prices, rows, text, whole } from "./fields.js";
import { list, opener } from "./loading.js";
import { inEachCurrency } from "./prices.js";

/** @import {Schemas} from "../js/index.js" */

export const shippingMethods = () => [
  card(
    "Shipping methods",
    list(
      "/admin/shipping-methods",
      ["Name", "Countries", "Rates", "Free above"],
      /** @param {Schemas["ShippingMethod"]} method */
      ({ id, name, countries, rates, free_above }) => [
        link("shipping", id, name),
        countries?.join(", ") || "everywhere",
        rates.map(({ amount, currency }) => formatMoney(amount, currency)).join(", "),
        inEachCurrency(free_above),
      ],
    ),
    opener("shipping", "A new method's id", "Add"),
  ),
];

/** @param {string} id */
export const shippingMethod = (id) => [
  editor({
    title: `Shipping method ${id}`,
    path: at`/admin/shipping-methods/${id}`,
    fields: {
      name: text("Name", { required: true }),
      countries: places("Countries, if not all"),
      free_above: prices("Free above"),
      rates: rows("Rates", "Add a rate", {
        "...": price("Cost", { required: true }),
        up_to_grams: whole("Up to grams"),
      }),
    },
    consequence: "Carts that chose it get the cheapest other method, and its rates are not kept.",
  }),
];

export const taxZones = () => [
  card(
    "Tax zones",
    list(
      "/admin/tax-zones",
      ["Id", "Places", "Rates", "In the prices"],
      /** @param {Schemas["TaxZone"]} zone */
      ({ id, countries, regions, rates, included }) => [
        link("tax", id),
        countries.join(", ") + (regions?.length ? `: ${regions.join(", ")}` : ""),
        Object.entries(rates)
          .map(([name, rate]) => `${name} ${rate}%`)
          .join(", "),
        included ? "yes" : "no",
      ],
    ),
    opener("tax", "A new zone's id", "Add"),
  ),
];

/** @param {string} id */
export const taxZone = (id) => [
  editor({
    title: `Tax zone ${id}`,
    path: at`/admin/tax-zones/${id}`,
    fields: {
      countries: places("Countries", { required: true }),
      regions: places("Regions, if not all", { placeholder: "CA, NY" }),
      shipping: text("Shipping's class, or none", { placeholder: "as the goods" }),
      included: flag("Prices include the tax"),
      rates: pairs(
        "Rates",
        "Add a rate",
        text("Class", { required: true, placeholder: "standard" }),
        percent("Percent", { required: true }),
      ),
    },
    consequence: "Carts that go there are no longer taxed by it, and its rates are not kept.",
  }),
];
