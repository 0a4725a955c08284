// What has become of the records: how far windows have closed, what they hold, where copies go, and the dead letters.

import { bar, byId, html, show, table } from "./dom.js";
import { bytes, figure, moment, percent, uptime } from "./format.js";

/** @param {Status} status */
function showWindows({ closed_to: closed, waiting_for: holder, state_bytes: state, repartition }) {
  byId("time-card").hidden = repartition !== null;
  const age = closed && (Date.now() - Date.parse(closed)) / 1000;
  const facts = [
    ["Watermark", closed ? moment(closed) + (age && age > 0 ? `, ${uptime(Math.round(age))} ago` : "") : "none yet"],
    ["Held by", holder ? `partition ${holder.partition} of ${holder.topic}` : "no partition"],
    ["Which is at", holder?.watermark && moment(holder.watermark)],
    ["Because", holder?.message.split(". ").at(-1)],
    ["State in memory", bytes(state.memory)],
    ["State on the disk", bytes(state.disk)],
  ];
  show(byId("time"), ...facts.flatMap(([name, fact]) => (fact ? [html("dt", {}, name), html("dd", {}, fact)] : [])));
}

/** @param {Status} status */
function showSpread({ repartition, show_rows: shows }) {
  byId("shares-card").hidden = byId("hot-card").hidden = !repartition;
  if (!repartition) return;
  const { shares, hot_keys: keys } = repartition;
  const most = Math.max(0, ...shares);
  /** @type {import("./dom.js").Column<[number, number]>[]} */
  const partitions = [
    { title: "partition", kind: "", cell: ([at]) => String(at) },
    { title: "load", kind: "graphic", cell: ([, share]) => bar([["read", share / most]]) },
    { title: "share", kind: "number", cell: ([, share]) => percent(share) },
  ];
  show(
    byId("shares-note"),
    most ? `The busiest has ${(most * shares.length).toFixed(2)} times the mean.` : "Nothing is copied yet.",
  );
  show(byId("shares"), table(partitions, [...shares.entries()]));
  /** @type {import("./dom.js").Column<HotKey>[]} */
  const columns = [
    { title: "key", kind: "key", cell: ({ key }) => html("bdi", {}, key) },
    { title: "share", kind: "number", cell: ({ share }) => percent(share) },
    { title: "partitions' worth", kind: "number", cell: ({ share }) => (share * shares.length).toFixed(1) },
  ];
  const none = html("p", { class: "empty" }, shows ? "No key has 1% of the records." : "Keys are not shown.");
  show(byId("hot"), keys.length > 0 ? table(columns, keys) : none);
}

/** @param {Status} status */
function showDeadLetters({ newest_dead_letters: letters, totals, dead_letter_topic: topic, show_rows: shows }) {
  byId("dead-card").hidden = letters.length === 0;
  /** @type {import("./dom.js").Column<DeadLetter>[]} */
  const columns = [
    { title: "written", kind: "", cell: (it) => moment(it.time.replace(/\.\d+/, "")) },
    { title: "from", kind: "key", cell: (it) => `${it.topic}, partition ${it.partition}, offset ${it.offset}` },
    { title: "reason", kind: "", cell: (it) => it.reason },
    { title: "detail", kind: "key", cell: (it) => html("bdi", {}, it.detail) },
    { title: "record", kind: "key", cell: (it) => html("code", {}, it.payload) },
  ];
  show(byId("dead-note"), `${figure(totals.dead_letters)} since the start, all in topic ${topic}.`);
  show(byId("dead"), table(columns.slice(0, shows ? undefined : -2), letters));
}

/** @param {Status} status */
export function showRecords(status) {
  showWindows(status);
  showSpread(status);
  showDeadLetters(status);
}
