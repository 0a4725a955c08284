// The JSON of /status and /rows, which docs/dashboard.md describes.

/** An integer that a double cannot hold is a bigint. */
type Interval = [number | bigint, number | bigint];

interface Flow {
  offered: number;
  read: number;
  shed: number;
  backfilled: number;
}

interface Sample extends Flow {
  time: number;
  shadow_shed: number;
  put_off: number;
  latency_ms: number | null;
  lag: number;
  debt: number;
}

interface Partition extends Flow {
  topic: string;
  partition: number;
  lag: number;
  debt: number;
}

interface Figures {
  values: Record<string, unknown>;
  intervals: Record<string, Interval | undefined>;
}

interface Row extends Figures {
  id: string;
  key: Record<string, unknown> | null;
  seen: number;
  first: Figures | null;
}

interface RowWindow {
  window_start: string;
  window_end: string;
  unread: number;
  first_unread: number | null;
  exact: boolean;
  final: boolean;
  open: boolean;
  groups: number;
  rows: Row[];
}

interface Columns {
  key: string[];
  values: string[];
  bounds: Record<string, "lower" | "upper" | undefined>;
}

interface WaitingFor {
  topic: string;
  partition: number;
  cause: "no_later_record" | "backlog" | "open_transaction" | "no_owner";
  watermark: string | null;
  behind_seconds: number;
  waited_seconds: number;
  message: string;
}

interface RowsPage {
  window: RowWindow | null;
  kept: number;
  matched: number;
  page: number;
  pages: number;
  estimates: RowWindow[];
  history: RowWindow[];
}

interface Health {
  state: string;
  level: "good" | "busy" | "bad";
  sentence: string;
  detail: string | null;
}

interface DeadLetter {
  time: string;
  reason: string;
  topic: string;
  partition: number;
  offset: number | bigint;
  detail: string | null;
  payload: string | null;
}

interface HotKey {
  key: string;
  share: number;
}

interface Status {
  health: Health;
  ready: boolean;
  trouble: string | null;
  can_burst: boolean | null;
  closed_to: string | null;
  waiting_for: WaitingFor | null;
  job: string;
  version: string;
  instance: string | null;
  epoch: string | null;
  input: string[];
  output: string;
  latency_target_ms: number | null;
  shadow: boolean;
  show_rows: boolean;
  dead_letter_topic: string;
  scope: Record<"input_partitions" | "merge_partitions", [own: number, all: number]>;
  state_bytes: { memory: number; disk: number };
  queries: { name: string; columns: Columns | null; newest: string[] }[];
  repartition: { shares: number[]; hot_keys: HotKey[] } | null;
  newest_dead_letters: DeadLetter[];
  uptime_seconds: number;
  totals: Flow & Record<"backlog" | "put_off" | "backlog_left" | "missing" | "dead_letters" | "rows", number>;
  current: Sample | null;
  workers: { records: number; busy: number }[];
  partitions: Partition[];
  history: Sample[];
}
