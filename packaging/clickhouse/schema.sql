-- Run this on every server of a cluster called `tracer`:
--     clickhouse-client --multiquery < schema.sql
-- Query tracer.events. tracer-fleet(7) describes its columns.

CREATE DATABASE IF NOT EXISTS tracer;

-- What `tracectl export --format rows` writes, including the rows of loads that broke off.
CREATE TABLE IF NOT EXISTS tracer.staged_local (
    host String,
    trace UInt64,
    batch UInt64,
    time_ns UInt64,
    kind String,
    pid UInt32,
    tid UInt32,
    comm String,
    cpu Int32,
    name String,
    duration_ns UInt64,
    value Int64,
    object String,
    stack Array(String),
    -- Of requests alone.
    protocol String,
    role String,
    peer String,
    outcome String,
    running_ns UInt64,
    runnable_ns UInt64,
    blocked_ns UInt64,
    queued_ns UInt64
) ENGINE = MergeTree
PARTITION BY toYYYYMMDD(toDateTime(intDiv(time_ns, 1000000000)))
ORDER BY (kind, host, time_ns);

-- A row for each load that finished. A batch is one attempt to load one trace.
CREATE TABLE IF NOT EXISTS tracer.batches_local (
    trace UInt64,
    batch UInt64
) ENGINE = MergeTree ORDER BY trace;

-- Of each trace, one finished batch: so a failed or a repeated load changes no answer. The greatest
-- is that of the longest version of the file.
CREATE VIEW IF NOT EXISTS tracer.events_local AS
SELECT * FROM tracer.staged_local
WHERE (trace, batch) IN (SELECT trace, max(batch) FROM tracer.batches_local GROUP BY trace);

-- Sharding by trace keeps a trace's rows on the server that knows its batches.
CREATE TABLE IF NOT EXISTS tracer.staged AS tracer.staged_local
ENGINE = Distributed(tracer, tracer, staged_local, trace);

CREATE TABLE IF NOT EXISTS tracer.batches AS tracer.batches_local
ENGINE = Distributed(tracer, tracer, batches_local, trace);

CREATE TABLE IF NOT EXISTS tracer.events AS tracer.staged_local
ENGINE = Distributed(tracer, tracer, events_local);
