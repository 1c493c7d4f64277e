// Calls hit once in each of COUNT images. A thread that is not the main one starts the next image.
//
//   exec_chain COUNT
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "program.h"

static char* self;
static char remaining[24];

REAL void hit(void) { KEEP_FRAME(); }

static void* start_next_image(void* unused) {
  execl(self, self, remaining, NULL);
  return unused;
}

int main(int argc, char** argv) {
  const long count = number_argument(argc, argv, 1, 1);
  hit();
  if (count <= 1) return 0;
  self = argv[0];
  (void)snprintf(remaining, sizeof remaining, "%ld", count - 1);
  pthread_t thread = 0;
  if (pthread_create(&thread, NULL, start_next_image, NULL) == 0) pthread_join(thread, NULL);
  return 1;
}
