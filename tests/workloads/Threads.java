/** Starts a hundred named threads for each line of input. */
public class Threads {
    public static void main(String[] args) throws Exception {
        System.out.println("ready");
        while (System.in.read() == '\n') {
            for (int i = 0; i < 100; i++) {
                Thread thread = new Thread(() -> {}, "counted-" + i);
                thread.start();
                thread.join();
            }
            System.out.println("done");
        }
    }
}
