<?php
// Does one thing in each of many stacks, and prints what debug_backtrace() says of them, as JSON.
//
// Usage: php_scenes.php [SCENE...]. It prints a line, and starts when it has read one.
// A request names its scene in the parameter SCENE.

const TURN = 0.03; // Seconds of CPU time, or of sleep, in one scene.
$truths = [];

// Notes the caller's stack. Being an argument, it is on the same line as the scene's work.
function here($scene, $value = TURN)
{
    // Each entry has a function and the place of its call, which is in the next one's function.
    $calls = debug_backtrace(DEBUG_BACKTRACE_IGNORE_ARGS);
    $stack = [];
    foreach ($calls as $i => $call) {
        $caller = $calls[$i + 1] ?? ["function" => "{main}"];
        $name = in_array($caller["function"], ["eval", "require"]) ? "{main}" : $caller["function"];
        $class = isset($caller["class"]) ? explode("\0", $caller["class"])[0] . "::" : "";
        $stack[] = [$class . $name, basename($call["file"] ?? ""), $call["line"] ?? null];
    }
    $GLOBALS["truths"][$scene] = $stack;
    return $value;
}

function cpu_time()
{
    $usage = getrusage();
    $micro = $usage["ru_utime.tv_usec"] + $usage["ru_stime.tv_usec"];
    return $usage["ru_utime.tv_sec"] + $usage["ru_stime.tv_sec"] + $micro / 1e6;
}

function spin($seconds)
{
    for ($end = cpu_time() + $seconds; cpu_time() < $end;) {
        for ($i = 0; $i < 50000; $i++);
    }
}

trait Discount
{
    function discount() { spin(here("trait")); }
}

class Cart
{
    use Discount;

    static function open() { spin(here("static")); }
    function total() { spin(here("method")); }
    function __call($name, $arguments) { spin(here("magic")); }
    function closure() { return fn() => spin(here("closure")); }
}

function methods()
{
    Cart::open();
    $cart = new Cart();
    $cart->total();
    $cart->discount();
    $cart->missing();
    $cart->closure()();
    new class { function __construct() { spin(here("nameless class")); } };
}

function recursion($depth = 300)
{
    if ($depth % 2) return recursion($depth - 1);
    if ($depth) return recursion($depth - 1);
    spin(here("recursion"));
}

function produce() { yield spin(here("generator")); }
function innermost() { yield 1; yield spin(here("yield from")); }
function middle() { yield from innermost(); }
function outermost() { yield from middle(); }

function generators()
{
    foreach (produce() as $item);
    foreach (outermost() as $item);
}

function compare($a, $b)
{
    spin(here("callback"));
    return 0;
}

function callback()
{
    $items = [1, 2];
    usort($items, "compare");
}

function library()
{
    $libc = FFI::cdef("void qsort(void *, size_t, size_t, int (*)(void *, void *));");
    $libc->qsort($libc->new("int[2]"), 2, 4, "compare");
}

function pattern()
{
    $text = str_repeat("ab", 20000);
    for ($i = 0; $i < 200; $i++) preg_match("/[ab]{9}[^ab]/", $i ? $text : here("pattern", $text));
}

function evaluated() { eval("\n\nspin(here('eval'));"); }

function in_fiber()
{
    Fiber::suspend();
    spin(here("fiber"));
}

function fiber()
{
    if (!class_exists("Fiber")) return;
    $fiber = new Fiber("in_fiber");
    $fiber->start();
    $fiber->resume();
}

// Two loops that call nothing, the first three times as long as the second.
function shares()
{
    $GLOBALS["truths"]["three quarters"] = __LINE__ + 2;
    for ($end = cpu_time() + 10 * TURN; cpu_time() < $end;) {
        for ($i = 0; $i < 30000; $i++);
        for ($i = 0; $i < 10000; $i++);
    }
}

function nap() { usleep(here("wait", 30000)); }

function hot($count)
{
    for ($i = 0; $i < $count; $i++);
    spin(here("jit", 0.001));
}

function jit()
{
    $GLOBALS["truths"]["compiles"] = opcache_get_status()["jit"]["on"] ?? false;
    for ($i = 0; $i < 100; $i++) hot(200000);
}

function asleep()
{
    here("asleep"); echo json_encode($GLOBALS["truths"]), "\n"; fgets(STDIN);
}

$all = ["methods", "recursion", "generators", "callback", "evaluated", "fiber", "shares", "nap"];
if (PHP_SAPI == "cli") {
    echo "ready\n";
    fgets(STDIN);
}
foreach (PHP_SAPI == "cli" ? (array_slice($argv, 1) ?: $all) : [$_SERVER["SCENE"]] as $scene) {
    $scene();
}
echo json_encode($truths), "\n";
if (PHP_SAPI == "cli") fgets(STDIN);
