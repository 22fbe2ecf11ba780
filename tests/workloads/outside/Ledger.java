import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.RandomAccessFile;

/** For each line of its input, locks bytes 100 to 199 of a file and answers. */
public class Ledger {
    static void post(RandomAccessFile file) throws Exception {
        file.getChannel().lock(100, 100, false).release();
    }

    public static void main(String[] args) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        RandomAccessFile file = new RandomAccessFile(args[0], "rw");
        while (input.readLine() != null) {
            post(file);
            System.out.println("posted");
        }
    }
}
