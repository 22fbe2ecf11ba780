// Runs the scene that each line of its input names, on a thread of its own. It answers with lines
// of a word and its values, such as "stack" and what getStackTrace() says, and then "done".
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.GarbageCollectorMXBean;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.concurrent.Semaphore;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;
import java.util.function.IntUnaryOperator;

public class Scenes {
    static final ThreadMXBean THREADS = ManagementFactory.getThreadMXBean();
    static final long MS = 1000000;
    static volatile boolean telling;
    static volatile long sink;
    static Object[] ballast;

    static void tell(String word, StackTraceElement[] frames, int first) {
        StringBuilder line = new StringBuilder(word);
        for (int i = first; i < frames.length; i++)
            line.append(" " + frames[i].getClassName() + "." + frames[i].getMethodName() + ","
                + frames[i].getFileName() + "," + frames[i].getLineNumber());
        System.out.println(line);
    }

    static void tell() {
        tell("stack", new Throwable().getStackTrace(), 1);
    }

    static void tellThread(String word) throws Exception {
        System.out.println(word + " " + Files.readSymbolicLink(Paths.get("/proc/thread-self")).getFileName());
    }

    interface Work {
        void run() throws Exception;
    }

    static Thread start(Work work) {
        Thread thread = new Thread(runnable(work));
        thread.setDaemon(true);
        thread.start();
        return thread;
    }

    static Runnable runnable(Work work) {
        return () -> {
            try {
                work.run();
            } catch (Exception failure) {
                failure.printStackTrace();
                System.exit(1);
            }
        };
    }

    static void await(Thread thread, Thread.State state) throws Exception {
        while (thread.getState() != state)
            Thread.sleep(1);
    }

    static long cpuTime() {
        return THREADS.getCurrentThreadCpuTime();
    }

    // The first round tells its stacks. The others come from the same line.
    static void repeat(long ms, Work work) throws Exception {
        telling = true;
        for (long end = cpuTime() + ms * MS; telling || cpuTime() < end; telling = false)
            work.run();
    }

    // Calls of every kind, so short that most samples meet a frame being built or taken down.

    static int leaf(int n) {
        if (telling)
            tell();
        return n * 31 + 7;
    }

    static int wide(int a, long b, double c, int d, int e, int f, int g, int h, int i) {
        return leaf(a + (int) b + (int) c + d + e + f + g + h + i);
    }

    static synchronized int locked(int n) {
        return leaf(n);
    }

    static int recursive(int depth, int n) {
        if (depth == 0)
            return leaf(n);
        return recursive(depth - 1, n) + 1;
    }

    static final RuntimeException FAILURE = new RuntimeException();

    static int failing(int n) {
        if ((leaf(n) & 255) == 0)
            throw FAILURE;
        return n;
    }

    interface Shape {
        int area(int n);
    }

    static class Plain implements Shape {
        public int area(int n) {
            return leaf(n);
        }
    }

    static class Wide extends Plain {
        public int area(int n) {
            return wide(n, 2, 3, 4, 5, 6, 7, 8, 9);
        }
    }

    static class Locked extends Plain {
        public int area(int n) {
            return locked(n);
        }
    }

    static class Deep extends Plain {
        public int area(int n) {
            return recursive(3, n);
        }
    }

    static int middle(Plain shape, int n) {
        IntUnaryOperator lambda = Scenes::leaf;
        n = shape.area(n);
        n = ((Shape) shape).area(n);
        n = lambda.applyAsInt(n);
        try {
            return failing(n);
        } catch (RuntimeException failure) {
            return n + 1;
        }
    }

    static void round(Plain[] shapes) {
        int n = (int) sink;
        for (int i = 0; i < (telling ? shapes.length : 5000); i++)
            n = middle(shapes[i % shapes.length], n);
        sink = n;
    }

    // The second part loads classes that make the first part's compiled code wrong.
    static void paths() throws Exception {
        Plain[] one = { new Plain() };
        repeat(150, () -> round(one));
        Plain[] all = { new Plain(), new Wide(), new Locked(), new Deep() };
        repeat(350, () -> round(all));
    }

    static void spin(long count) {
        if (telling)
            tell();
        for (long i = 0; i < count; i++)
            sink = i;
    }

    // It varies, so that the rounds cannot keep step with the samples.
    static long share = 10000;

    static void heavy() {
        spin(3 * share);
    }

    static void light() {
        spin(share);
    }

    static void shares() throws Exception {
        repeat(300, () -> {
            share = 5000 + share * 7919 % 10007;
            heavy();
            light();
        });
    }

    static native void throughC();

    static void calledBack() {
        spin(10000);
    }

    static void jni() throws Exception {
        System.load(System.getProperty("library"));
        repeat(150, Scenes::throughC);
    }

    static void virtual() throws Exception {
        Runnable work = runnable(() -> {
            for (int i = 0; i < 3000; i++) {
                telling = i == 0;
                light();
                if (i % 1000 == 999)
                    Thread.sleep(1);
            }
        });
        ((Thread) Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, work)).join();
    }

    static void take(Semaphore items) throws Exception {
        items.acquire();
    }

    static void give(Semaphore items) {
        if (telling)
            tell();
        items.release();
    }

    static void converse() throws Exception {
        Semaphore items = new Semaphore(0);
        Thread taker = start(() -> {
            for (int i = 0; i < 5; i++)
                take(items);
        });
        for (int i = 0; i < 5; i++) {
            await(taker, Thread.State.WAITING);
            Thread.sleep(20);
            if (telling = i == 0)
                tell("stack", taker.getStackTrace(), 0);
            give(items);
        }
        taker.join();
    }

    static class Cart {}

    static class Stock {}

    static void hold(Cart cart, Work meanwhile) throws Exception {
        synchronized (cart) {
            meanwhile.run();
        }
    }

    static void contend() throws Exception {
        Cart cart = new Cart();
        Semaphore held = new Semaphore(0), passed = new Semaphore(0);
        tellThread("holder");
        Thread waiter = start(() -> {
            tellThread("waiter");
            for (;; passed.release()) {
                held.acquire();
                hold(cart, () -> {});
            }
        });
        for (int i = 0; i < 4; i++, passed.acquire()) {
            hold(cart, () -> {
                held.release();
                await(waiter, Thread.State.BLOCKED);
                Thread.sleep(50);
            });
        }
    }

    static Thread lockBoth(Object first, Object second, Semaphore mine, Semaphore other) {
        return start(() -> {
            synchronized (first) {
                tellThread(first.getClass().getName());
                mine.release();
                other.acquire();
                synchronized (second) {
                    sink++;
                }
            }
        });
    }

    static void descend(int depth, Work then) throws Exception {
        if (depth == 0)
            then.run();
        else
            descend(depth - 1, then);
    }

    // Leaves two threads in a deadlock, and one asleep in frames that have been compiled.
    static void hang() throws Exception {
        Object cart = new Cart(), stock = new Stock();
        Semaphore hasCart = new Semaphore(0), hasStock = new Semaphore(0);
        Thread one = lockBoth(cart, stock, hasCart, hasStock);
        await(lockBoth(stock, cart, hasStock, hasCart), Thread.State.BLOCKED);
        await(one, Thread.State.BLOCKED);
        for (int i = 0; i < 5000; i++)
            descend(10, () -> {});
        await(start(() -> descend(200, () -> Thread.sleep(1L << 40))), Thread.State.TIMED_WAITING);
    }

    static void takeBoth(String word, Lock first, Lock second, Semaphore mine, Semaphore other) {
        start(() -> {
            first.lock();
            tellThread(word);
            mine.release();
            other.acquire();
            second.lock();
        });
    }

    // Leaves two threads in a deadlock on the locks of java.util.concurrent.
    static void entangle() throws Exception {
        ReentrantLock plain = new ReentrantLock();
        ReentrantReadWriteLock shared = new ReentrantReadWriteLock(true);
        Semaphore hasPlain = new Semaphore(0), hasShared = new Semaphore(0);
        takeBoth("plain", plain, shared.readLock(), hasPlain, hasShared);
        takeBoth("shared", shared.writeLock(), plain, hasShared, hasPlain);
        while (!plain.hasQueuedThreads() || !shared.hasQueuedThreads())
            Thread.sleep(1);
    }

    static void collections() {
        long count = 0, ms = 0;
        for (GarbageCollectorMXBean collector : ManagementFactory.getGarbageCollectorMXBeans()) {
            count += collector.getCollectionCount();
            ms += collector.getCollectionTime();
        }
        System.out.println("collections " + count + " " + ms);
    }

    static void collect() throws Exception {
        ballast = new Object[200000];
        for (int i = 0; i < ballast.length; i++)
            ballast[i] = new int[1];
        for (int i = 0; i < 3; i++) {
            long start = System.nanoTime();
            System.gc();
            long end = System.nanoTime();
            System.out.println("collected " + start + " " + end);
        }
    }

    static void play(String scene) throws Exception {
        switch (scene) {
        case "paths": paths(); break;
        case "shares": shares(); break;
        case "jni": jni(); break;
        case "virtual": virtual(); break;
        case "converse": converse(); break;
        case "contend": contend(); break;
        case "hang": hang(); break;
        case "entangle": entangle(); break;
        case "collections": collections(); break;
        case "collect": collect(); break;
        }
    }

    public static void main(String[] arguments) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; System.out.println("done")) {
            String scene = line;
            start(() -> play(scene)).join();
        }
    }
}
