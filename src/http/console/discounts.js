// Discounts, their issued codes, and what they would do to any cart at any time.

import { describeReason, formatMoney } from "../js/index.js";
import { carefulButton } from "./actions.js";
import { admin, at } from "./api.js";
import { card, el, link, note, table, when } from "./dom.js";
import { editor } from "./editor.js";
import {
  choice,
  flag,
  form,
  group,
  lines,
  percent,
  places,
  prices,
  rows,
  text,
  time,
  whole,
  withoutNulls,
} from "./fields.js";
import { list, loaded, opener, outlet } from "./loading.js";
import { inEachCurrency, pricedView } from "./prices.js";

/** @import {Schemas} from "../js/index.js" */

const TRIGGERS = {
  code: "With its id as the code",
  automatic: "Automatically",
  issued: "With single-use codes",
};

/** @param {Schemas["Discount"]} discount */
const uses = ({ uses, max_uses }) => (max_uses ? `${uses} of ${max_uses}` : String(uses));

function preview() {
  const { element, show } = outlet();
  const fields = {
    cart: text("Cart id"),
    at: time("At, if not now"),
    codes: lines("Codes"),
    group: text("Group"),
    destination: group("", { country: text("Country"), region: text("Region") }),
    items: rows("Lines", "Add a line", { sku: text("SKU"), quantity: whole("Quantity") }),
  };
  /** @param {object} values */
  async function price(values) {
    /** @type {Schemas["Preview"]} */
    const quote = await admin.call("POST", "/admin/quotes", withoutNulls(values));
    const explanations = quote.explanations.map(({ id, amount, reason }) => [
      link("discounts", id),
      reason ? describeReason(reason) : `saves ${formatMoney(amount, quote.currency)}`,
    ]);
    return [pricedView(quote), table(["Discount", "What it does"], explanations)];
  }
  return card(
    "Preview",
    form("Preview", fields, (values) => void show(() => price(values)), { items: [{}] }),
    element,
  );
}

export const discounts = () => [
  card(
    "Discounts",
    list(
      "/admin/discounts",
      ["Id", "Title", "Gives", "Applies", "Runs", "Uses"],
      /** @param {Schemas["Discount"]} discount */
      (discount) => [
        link("discounts", discount.id),
        discount.title ?? "",
        discount.gift
          ? `a free ${discount.gift.sku}`
          : `${inEachCurrency(discount.amount_off) || `${discount.percent_off}%`} off ${discount.target}`,
        TRIGGERS[discount.trigger],
        [
          discount.starts_at && `from ${when(discount.starts_at)}`,
          discount.ends_at && `until ${when(discount.ends_at)}`,
        ]
          .filter(Boolean)
          .join(" "),
        uses(discount),
      ],
    ),
    opener("discounts", "A new discount's code or id", "Add"),
  ),
  preview(),
];

/** @param {string} label */
const selector = (label) =>
  group(label, {
    skus: lines("SKUs"),
    tags: lines("Tags"),
    except_skus: lines("Except SKUs"),
    except_tags: lines("Except tags"),
    except_on_sale: flag("Except what is on sale"),
  });

const FIELDS = {
  title: text("Title"),
  trigger: choice("Applies", TRIGGERS),
  target: choice("Comes off", { order: "The order", items: "Each item", shipping: "Shipping" }),
  percent_off: percent("Percent off"),
  amount_off: prices("Or an amount off"),
  gift: group("Or a gift", { sku: text("Gift's SKU"), quantity: whole("Gift's quantity") }),
  products: selector("Products, if not all"),
  buy: group("Buy some, get some", {
    quantity: whole("Units to buy"),
    products: selector("Products to buy, if others"),
  }),
  get: group("", { quantity: whole("Units then discounted") }),
  max_times: whole("Most times in one order"),
  min_subtotal: prices("Least to spend"),
  min_quantity: whole("Least units"),
  starts_at: time("From"),
  ends_at: time("Until"),
  max_uses: whole("Most uses"),
  max_uses_per_customer: whole("Most uses by one customer"),
  countries: places("Only in countries"),
  groups: lines("Only for groups"),
  stacks: flag("Goes on top of others"),
  advertise: flag("Advertise it in carts"),
};

/** @param {string} path */
function issuedCodes(path) {
  const fresh = el("textarea", { readOnly: true, hidden: true, ariaLabel: "The new codes" });
  const codes = loaded(async (reload) => [
    form("Issue", { count: whole("How many codes", { required: true }) }, async (values) => {
      Object.assign(fresh, {
        value: (await admin.call("POST", path, values)).codes.join("\n"),
        hidden: false,
      });
      await reload();
    }),
    fresh,
    list(
      path,
      ["Code", "Used by", ""],
      /** @param {Schemas["IssuedCode"]} issued */
      ({ code, order_id }) => [
        code,
        link("orders", order_id),
        order_id
          ? ""
          : carefulButton("Revoke", `Revoke ${code}?`, () =>
              admin.call("DELETE", path + at`/${code}`).then(reload),
            ),
      ],
    ),
  ]);
  return card("Codes", codes);
}

/** @param {string} id */
export const discount = (id) => [
  editor({
    title: `Discount ${id}`,
    path: at`/admin/discounts/${id}`,
    fields: FIELDS,
    clearable: ["starts_at", "ends_at", "max_uses", "max_uses_per_customer"],
    consequence: "Carts lose it at once, and its terms are not kept.",
    more: (stored) => [
      card("Uses", note(`Pending and confirmed orders: ${uses(stored)}`, "")),
      stored.trigger === "issued" ? issuedCodes(at`/admin/discounts/${id}/codes`) : "",
    ],
  }),
];
