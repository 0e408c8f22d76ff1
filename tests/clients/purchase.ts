// A purchase through a client that is generated from /openapi.json, with no casts.

import createClient from "openapi-fetch";
import type { paths } from "./generated/cartd.js";

export async function purchase(baseUrl: string, apiKey: string) {
  const client = createClient<paths>({ baseUrl, headers: { authorization: `Bearer ${apiKey}` } });
  const path = { cart: "typed" };

  const tooMany = await client.POST("/v1/carts/{cart}/items", {
    params: { path },
    body: { sku: "poster", quantity: 99 },
  });
  if (tooMany.error?.code !== "out_of_stock") throw new Error("that should have been refused");
  const added = await client.POST("/v1/carts/{cart}/items", {
    params: { path, header: { "Idempotency-Key": "typed-1" } },
    body: { sku: "poster", quantity: tooMany.error.available },
  });
  const placed = await client.POST("/v1/carts/{cart}/checkout", {
    params: { path, header: { "If-Match": added.response.headers.get("etag") ?? "" } },
    body: { shipping: 495 },
  });
  if (placed.error) throw new Error(placed.error.detail);
  const confirmed = await client.POST("/v1/orders/{order}/confirm", {
    params: { path: { order: placed.data.id } },
  });
  return { status: confirmed.data?.status, due: confirmed.data?.due };
}
