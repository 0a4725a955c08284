// How the load falls on partitions and workers.

import { bar, byId, html, show, table } from "./dom.js";
import { compact, percent } from "./format.js";

const PARTITIONS_MAX = 100;

/** @param {Partition} partition */
const settled = ({ read, backfilled, shed }) => read + backfilled + shed;

/** @param {Partition[]} all */
function partitions(all) {
  if (all.length === 0) return [html("p", { class: "empty" }, "This instance has no partitions.")];
  const isCut = all.length > PARTITIONS_MAX;
  const shown = isCut ? [...all].sort((a, b) => b.offered + b.lag - a.offered - a.lag).slice(0, PARTITIONS_MAX) : all;
  const most = Math.max(1, ...shown.map((it) => Math.max(settled(it), it.offered)));
  const fates = /** @type {const} */ (["read", "backfilled", "shed"]);
  /** @type {(title: string, field: keyof Flow | "lag" | "debt") => import("./dom.js").Column<Partition>} */
  const count = (title, field) => ({ title, kind: "number", cell: (it) => compact(it[field]) });
  const topic = { title: "topic", kind: "key", cell: (/** @type {Partition} */ it) => it.topic };
  /** @type {import("./dom.js").Column<Partition>[]} */
  const columns = [
    ...(new Set(all.map((it) => it.topic)).size > 1 ? [topic] : []),
    { title: "partition", kind: "", cell: (it) => String(it.partition) },
    { title: "load", kind: "graphic", cell: (it) => bar(fates.map((fate) => [fate, it[fate] / most])) },
    count("offered/s", "offered"),
    count("read/s", "read"),
    count("shed/s", "shed"),
    count("waiting", "lag"),
    count("debt", "debt"),
  ];
  const note = isCut && html("p", { class: "note" }, `The busiest ${PARTITIONS_MAX} of ${all.length}.`);
  return [table(columns, shown), note];
}

/** @param {Status} status */
export function showLoad(status) {
  show(byId("partitions"), ...partitions(status.partitions));
  const workers = status.workers.map((worker, index) => ({ index, ...worker }));
  /** @type {import("./dom.js").Column<typeof workers[number]>[]} */
  const columns = [
    { title: "worker", kind: "", cell: (it) => String(it.index) },
    { title: "load", kind: "graphic", cell: (it) => bar([["read", it.busy]]) },
    { title: "busy", kind: "number", cell: (it) => percent(it.busy) },
    { title: "records/s", kind: "number", cell: (it) => compact(it.records) },
  ];
  show(byId("workers"), table(columns, workers));
}
