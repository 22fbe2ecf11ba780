// As nested.c.
public class Nested {
    static int sum;

    static int fourth(int n) { return n * 31 % 1009; }
    static int third(int n) { return fourth(n) + 1; }
    static int second(int n) { return third(n) + 1; }

    static void first() {
        for (int n = 0; n < 1000; n++)
            sum += second(n);
    }

    public static void main(String[] words) {
        for (long end = System.nanoTime() + 2_000_000_000L; System.nanoTime() < end;)
            first();
    }
}
