// Numbers as people read them. Amounts arrive in whole cores, bytes or devices, and times in milliseconds.

const decimal = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });
const precise = new Intl.NumberFormat("en", { maximumFractionDigits: 3 });
const time = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
const dateAndTime = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

export const count = (number) => decimal.format(number);

export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export const isBytes = (resource) => /(^|[./])(memory|(ephemeral-)?storage|hugepages-.*)$/.test(resource);

const binaryUnits = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/** The exponent of the largest power of 1024 that has a name and does not exceed `bytes`. */
export const binaryPower = (bytes) => Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), binaryUnits.length - 1);

export function amount(resource, value) {
  if (!isBytes(resource)) return precise.format(value);
  const power = binaryPower(value);
  return decimal.format(value / 1024 ** power) + binaryUnits[power];
}

/** "nvidia.com/gpu" is "gpu", where room is short. */
export const shortName = (resource) => resource.slice(resource.lastIndexOf("/") + 1);

/** Such as "4 cpu · 16Gi · 1 gpu", from pairs of a resource and its amount's text. */
export const requests = (pairs) => pairs.map(([resource, text]) => (resource === "memory" ? text : `${text} ${shortName(resource)}`)).join(" · ");

const timeUnits = [["d", 86400], ["h", 3600], ["m", 60], ["s", 1]];

/** A duration in its two largest units, such as "3h 20m". */
export function duration(milliseconds) {
  const seconds = Math.floor(milliseconds / 1000);
  const i = timeUnits.findIndex(([, size]) => seconds >= size);
  if (i < 0) return "0s";
  const [unit, size] = timeUnits[i];
  const [smallUnit, smallSize] = timeUnits[i + 1] ?? timeUnits[i];
  const rest = Math.floor((seconds % size) / smallSize);
  return Math.floor(seconds / size) + unit + (rest > 0 ? ` ${rest}${smallUnit}` : "");
}

/** A time of day, with its date unless that is today. */
export function clock(milliseconds) {
  const isToday = new Date(milliseconds).toDateString() === new Date().toDateString();
  return (isToday ? time : dateAndTime).format(milliseconds);
}
