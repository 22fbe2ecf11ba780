<?php
// As nested.c.
function fourth($n) { return $n + 1; }
function third($n) { return fourth($n) + 1; }
function second($n) { return third($n) + 1; }
function now() { $used = getrusage(); return $used["ru_utime.tv_sec"] + $used["ru_utime.tv_usec"] / 1e6; }

function first() {
    for ($end = now() + 0.5; now() < $end;)
        for ($n = 0; $n < 1000; $n++)
            second($n);
}

first();
