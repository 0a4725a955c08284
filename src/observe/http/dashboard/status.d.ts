// The JSON of /status, which docs/dashboard.md describes.

/** An integer that a double cannot hold is a bigint. */
type Figure = number | bigint | null;

interface Flow {
  offered: number;
  read: number;
  shed: number;
  backfilled: number;
}

interface Sample extends Flow {
  time: number;
  shadow_shed: number;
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
  values: Record<string, Figure>;
  intervals: Record<string, [number, number] | undefined>;
}

interface Row extends Figures {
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

interface Status {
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
  columns: Columns | null;
  uptime_seconds: number;
  totals: Flow & { missing: number; dead_letters: number; rows: number };
  current: Sample | null;
  workers: { records: number; busy: number }[];
  partitions: Partition[];
  latest: RowWindow | null;
  estimates: RowWindow[];
  history: Sample[];
}
