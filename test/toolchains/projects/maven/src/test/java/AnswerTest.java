import static org.junit.Assert.assertEquals;

import org.junit.Test;

public class AnswerTest {
  @Test
  public void isRight() {
    assertEquals(42, Answer.get());
  }
}
