// Calls functions with values of many kinds.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <string>
#include <string_view>

#include "program.h"

// Keeps a parameter from being optimised away.
#define USE(x) __asm__ volatile("" ::"g"(x) : "memory")

enum class Colour : int8_t { kRed = -1, kGreen = 7 };

struct Peer {
  uint32_t address;
  uint16_t port;
};

struct Base {
  long id;
};

struct Request : Base {
  Peer peer;
  double weight;
  float share;
  int priority : 4;
  unsigned flags : 11;
  char path[16];
  int sizes[3];
  Colour colour;
  Request* next;
};

struct Large {
  long first, second, third;
};

long global_count = 1234;

REAL int Handle(const Request* req, const std::string& name, std::string_view view, Colour colour,
                bool is_new) {
  USE(req);
  USE(name.size());
  USE(view.data());
  USE(view.size());
  USE(colour);
  USE(is_new);
  return -3;
}

REAL long Nine(long a, long b, long c, long d, long e, long f, long g, char h, int ninth) {
  const long sum = a + b + c + d + e + f + g + h + ninth;
  return std::printf("nine %ld\n", sum) < 0 ? 0 : sum;
}

REAL double Scale(double factor, int times) {
  USE(times);
  return factor * times;
}

REAL long ByValue(Peer peer, Large large, std::string text) {
  USE(text.data());
  return peer.address + peer.port + large.first + large.second + large.third;
}

REAL void TakesAddress(int number) { USE(&number); }

REAL void Text(const char* text) { USE(text); }

REAL long Fill(char* buffer, int* count, const int64_t* numbers, long length) {
  std::memcpy(buffer, "a\0\xff\\z", 6);
  *count = 42;
  USE(numbers);
  USE(length);
  return 5;
}

REAL void Number(long n, uint64_t u, const char* word, const float* real) {
  USE(n);
  USE(u);
  USE(word);
  USE(real);
}

REAL long Sink(long n) { return n + 1; }

static inline __attribute__((always_inline)) long Inlined(long amount) {
  const long doubled = Sink(amount) * 2;
  return Sink(doubled) + amount;  // the line with a local
}

REAL long First(long n) { return Inlined(n) + 1; }
REAL long Second(long n) { return Inlined(n + 100) + 2; }

// In a file that this process has not touched, so that none of it is resident here.
static const char* Untouched(size_t length) {
  const int file = memfd_create("text", 0);
  const std::string text = std::string(length - 1, 'x') + '!';
  if (pwrite(file, text.c_str(), length + 1, 4090) < 0) abort();
  return static_cast<const char*>(mmap(nullptr, length + 4091, PROT_READ, MAP_PRIVATE, file, 0)) +
         4090;
}

int main(int argc, char** argv) {
  Request last{{99}};
  const Request request{{17}, {1, 8080}, 2.5,        0.1F,           -3,
                        1025, "/index",  {4, 5, -6}, Colour::kGreen, &last};
  Handle(&request, "a name that is too long to be inline",
         std::string_view("viewed text").substr(0, 6), Colour::kRed, true);
  Nine(1, 2, 3, 4, 5, 6, 7, 8, -9);
  USE(Scale(1.5, 4) > 0);
  ByValue({3, 443}, {10, 20, 30}, "short");
  TakesAddress(55);

  for (const char* text : {Untouched(20), static_cast<const char*>(nullptr), Untouched(60'000), "",
                           reinterpret_cast<const char*>(0x10000)})
    Text(text);
  if (argc > 1) {
    for (const long length : {number_argument(argc, argv, 1, 0), number_argument(argc, argv, 2, 0)})
      Text(Untouched(length));
  }

  std::array<char, 16> buffer{"before"};
  int count = 0;
  const std::array<int64_t, 3> numbers{1, -2, INT64_MAX};
  Fill(buffer.data(), &count, numbers.data(), 2);

  const std::array words{"apple", "banana", "cherry", "a*b", "date"};
  for (long n = -5; n < 5; ++n) {
    const float real = static_cast<float>(n) / 2;
    Number(n, n, words[(n + 5) % 5], &real);
  }
  return First(argc) + Second(argc) == 0;
}
