// cartd counts in ISO 4217's minor units, and a browser's own idea of a currency's decimals can differ.

/** The currencies that do not have two decimals, by how many they have. */
const UNUSUAL = {
  0: "BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX UYI VND VUV XAF XOF XPF XAG XAU XBA XBB XBC XBD XDR XPD XPT XSU XTS XUA XXX",
  3: "BHD IQD JOD KWD LYD OMR TND",
  4: "CLF UYW",
};

/** @param {string} currency */
const decimals = (currency) =>
  Number(Object.entries(UNUSUAL).find(([, codes]) => codes.includes(currency))?.[0] ?? 2);

/** 1250 of USD is "12.50". It is exact for any total. @param {number} amount @param {string} currency */
export function decimal(amount, currency) {
  const places = decimals(currency);
  const digits = String(Math.abs(amount)).padStart(places + 1, "0");
  return (amount < 0 ? "-" : "") + (places ? `${digits.slice(0, -places)}.${digits.slice(-places)}` : digits);
}

/** @param {number} amount In minor units. @param {string} currency @param {string} [locale] */
export function formatMoney(amount, currency, locale) {
  const places = { minimumFractionDigits: decimals(currency), maximumFractionDigits: decimals(currency) };
  const format = new Intl.NumberFormat(locale, { style: "currency", currency, ...places });
  return format.format(/** @type {`${number}`} */ (decimal(amount, currency)));
}

/** The reverse of `decimal`. @param {string} text @param {string} currency */
export function parseMoney(text, currency) {
  const [, whole, fraction = ""] = text.trim().match(/^([+-]?\d+)(?:\.(\d+))?$/) ?? [];
  if (!whole || fraction.length > decimals(currency)) {
    throw new RangeError(
      `"${text}" is not an amount of ${currency}. Write it as ${decimal(125000, currency)}.`,
    );
  }
  return Number(whole + fraction.padEnd(decimals(currency), "0"));
}
