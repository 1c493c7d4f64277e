// Must not compile: its frame is one word over the limit.
extern int use(long* words);

int large_frame(void) {
  long words[7];
  return use(words);
}
