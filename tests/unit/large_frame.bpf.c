// Must not compile: its frame is one word over the limit.
int large_frame(void* context) {
  volatile long words[7];
  words[0] = words[6] = (long)context;
  return (int)words[0];
}
