// How long documents took from publish to searchable, as a histogram.

import { h } from "./dom.js";

const span = (seconds) => (seconds < 60 ? `${seconds} s` : `${seconds / 60} min`);

export function freshness(buckets) {
  const total = buckets.reduce((sum, bucket) => sum + bucket.documents, 0);
  if (!total) return h("p", { class: "muted" }, "Nothing was indexed or removed in this span.");
  const name = (at) => (buckets[at].seconds ? `within ${span(buckets[at].seconds)}` : `after ${span(buckets[at - 1].seconds)}`);
  const reaching = (share) => {
    let sum = 0;
    return name(buckets.findIndex((bucket) => (sum += bucket.documents) >= share * total));
  };
  const range = (at) => (at && buckets[at].seconds ? `${span(buckets[at - 1].seconds)} to ${span(buckets[at].seconds)}` : name(at));
  const rows = buckets.slice(0, buckets.findLastIndex((bucket) => bucket.documents) + 1).map(({ documents }, at) => [
    h("small", {}, range(at)),
    h("meter", { max: total, value: documents, "aria-label": range(at) }),
    h("small", {}, documents.toLocaleString()),
  ]);
  return [h("p", {}, `Half ${reaching(0.5)}, and 95% ${reaching(0.95)}. Files and imports count too.`), h("div", { class: "histogram" }, rows)];
}
