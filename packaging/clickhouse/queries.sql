-- Starting points. To narrow one to the last hour, add:
--     AND time_ns > toUInt64(now() - 3600) * 1000000000

-- The fleet's hottest functions: the Self of `tracectl report flat`.
SELECT stack[1] AS function, count() AS samples, uniq(host) AS hosts
FROM tracer.events
WHERE kind = 'sample' AND name IN ('cpu-clock', 'cycles')
GROUP BY function ORDER BY samples DESC LIMIT 50;

-- The same with callees: its Cumul.
SELECT arrayJoin(arrayDistinct(stack)) AS function, count() AS samples
FROM tracer.events
WHERE kind = 'sample' AND name IN ('cpu-clock', 'cycles')
GROUP BY function ORDER BY samples DESC LIMIT 50;

-- Where a syscall is slow.
SELECT host, name, count() AS calls, countIf(value BETWEEN -4095 AND -1) AS errors,
    quantile(0.99)(duration_ns) AS p99_ns
FROM tracer.events
WHERE kind = 'syscall'
GROUP BY host, name ORDER BY p99_ns DESC LIMIT 50;

-- CPU samples by program, minute by minute.
SELECT toStartOfMinute(toDateTime(intDiv(time_ns, 1000000000))) AS minute, comm, count() AS samples
FROM tracer.events
WHERE kind = 'sample' AND name IN ('cpu-clock', 'cycles')
GROUP BY minute, comm ORDER BY minute, samples DESC LIMIT 5 BY minute;

-- The hosts whose recordings lose events.
SELECT host, name AS what, sum(value) AS lost
FROM tracer.events
WHERE kind = 'lost'
GROUP BY host, what ORDER BY lost DESC;

-- The requests that the fleet spends most time serving, and where that time goes.
SELECT protocol, name, count() AS requests, countIf(outcome IN ('failed', 'aborted')) AS errors,
    quantile(0.99)(duration_ns) AS p99_ns, sum(duration_ns) AS total_ns,
    sum(running_ns) / total_ns AS running, sum(queued_ns) / total_ns AS queued
FROM tracer.events
WHERE kind = 'request' AND role = 'server'
GROUP BY protocol, name ORDER BY total_ns DESC LIMIT 50;

-- What holds each host up, with the sentence of its worst case.
SELECT host, object AS finding, sum(duration_ns) AS impact_ns, argMax(name, duration_ns) AS worst
FROM tracer.events
WHERE kind = 'finding'
GROUP BY host, finding ORDER BY impact_ns DESC LIMIT 50;
