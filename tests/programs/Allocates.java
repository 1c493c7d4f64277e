// For each line of stdin, allocates memory of a size that nothing else uses. With -Xbatch, the line
// "heat" has the methods compiled, and allocates none of that size.
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.reflect.Field;
import sun.misc.Unsafe;

public class Allocates {
  static Unsafe unsafe;

  static int inner(int size) {
    unsafe.freeMemory(unsafe.allocateMemory(size));
    return size;
  }

  static int middle(int size) {
    return inner(size) + 1;
  }

  static int outer(int size) {
    return middle(size) + 1;
  }

  public static void main(String[] arguments) throws Exception {
    Field field = Unsafe.class.getDeclaredField("theUnsafe");
    field.setAccessible(true);
    unsafe = (Unsafe) field.get(null);
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
    System.out.println("ready");
    for (String line; (line = input.readLine()) != null; System.out.println("done")) {
      if (line.equals("heat")) {
        for (int i = 0; i < 20000; i++) outer(8);
      } else {
        outer(123456);
      }
    }
  }
}
