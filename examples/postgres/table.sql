-- One row for each window and group. `id` is the Kafka key, so a later revision replaces an earlier one.
CREATE TABLE hourly_totals (
    id text PRIMARY KEY,
    window_start timestamptz NOT NULL,
    customer text,
    orders bigint,
    amount double precision,
    exact boolean NOT NULL,
    final boolean NOT NULL,
    retracted boolean,
    revision bigint NOT NULL
);
