class Answer {
  static int get() {
    return 41;
  }
}
