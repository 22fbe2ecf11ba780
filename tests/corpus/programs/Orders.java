import com.sun.net.httpserver.HttpServer;
import java.net.InetSocketAddress;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.ReentrantLock;

/** A service with a fault behind each path but the first. */
public class Orders {
    static final Object book = new Object(), stock = new Object();
    static final ReentrantLock prices = new ReentrantLock();
    static final CountDownLatch both = new CountDownLatch(2);

    static final Queue<byte[]> history = new ConcurrentLinkedQueue<>();

    interface Action {
        void run() throws InterruptedException;
    }

    static void writeBook() throws InterruptedException {
        synchronized (book) {
            Thread.sleep(40);
        }
    }

    static void reprice() throws InterruptedException {
        prices.lock();
        try {
            Thread.sleep(40);
        } finally {
            prices.unlock();
        }
    }

    static void takeBoth(Object first, Object second) throws InterruptedException {
        synchronized (first) {
            both.countDown();
            both.await();
            synchronized (second) {
                both.countDown();
            }
        }
    }

    static void throttle() throws InterruptedException {
        Thread.sleep(200);
    }

    static void hibernate() throws InterruptedException {
        Thread.sleep(1000000);
    }

    static void remember() {
        history.add(new byte[400_000]);
    }

    static void tidy() {
        System.gc();
    }

    public static void main(String[] args) throws Exception {
        Map<String, Action> actions = Map.of(
                "/", () -> {},
                "/book", Orders::writeBook,
                "/prices", Orders::reprice,
                "/throttled", Orders::throttle,
                "/stuck", Orders::hibernate,
                "/remember", Orders::remember,
                "/tidy", Orders::tidy,
                "/buy", () -> takeBoth(book, stock),
                "/sell", () -> takeBoth(stock, book));
        var address = new InetSocketAddress("127.0.0.1", Integer.parseInt(args[0]));
        HttpServer server = HttpServer.create(address, 0);
        actions.forEach((path, action) -> server.createContext(path, exchange -> {
            try {
                action.run();
                exchange.sendResponseHeaders(200, -1);
            } catch (InterruptedException ignored) {
                exchange.sendResponseHeaders(500, -1);
            }
            exchange.close();
        }));
        server.setExecutor(Executors.newFixedThreadPool(8));
        server.start();
    }
}
