// How every function in pmud reports failure. A Result<T> holds either a T or an Error. An Error is
// one line for the user to read, and callers add context to it as they pass it up:
//
//   Result<Config> ReadConfig(const std::string& path) {
//     PMUD_ASSIGN(Fd file, OpenRegularFile(path));
//     return Parse(file).Context("in " + path);
//   }
#pragma once

#include <fmt/core.h>

#include <cerrno>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

namespace pmud {

struct Error {
  std::string message;
  int code = 0;  // The errno behind it, or 0. Some callers treat certain codes specially.
};

template <typename... Args>
Error Fail(fmt::format_string<Args...> format, Args&&... args) {
  return Error{fmt::format(format, std::forward<Args>(args)...)};
}

std::string ErrnoText(int code);

// Makes an error such as "what: No such file or directory".
Error SystemError(int code, std::string_view what);

// Makes a SystemError from errno, for the system call that has just failed.
template <typename... Args>
Error FailErrno(fmt::format_string<Args...> format, Args&&... args) {
  const int code = errno;
  return SystemError(code, fmt::format(format, std::forward<Args>(args)...));
}

// The value of a Result<> that has succeeded.
struct Ok {};

template <typename T = Ok>
class [[nodiscard]] Result {
 public:
  // Coroutine libraries need a default, which they overwrite.
  Result() : state_(Error{}) {}
  Result(T value) : state_(std::move(value)) {}      // NOLINT(google-explicit-constructor)
  Result(Error error) : state_(std::move(error)) {}  // NOLINT(google-explicit-constructor)

  bool ok() const { return std::holds_alternative<T>(state_); }
  const Error& error() const { return std::get<Error>(state_); }

  T& operator*() & { return std::get<T>(state_); }
  const T& operator*() const& { return std::get<T>(state_); }
  T&& operator*() && { return std::get<T>(std::move(state_)); }
  T* operator->() { return &std::get<T>(state_); }
  const T* operator->() const { return &std::get<T>(state_); }

  // Puts "context: " before the message, if this is an error.
  Result Context(std::string_view context) && {
    if (auto* error = std::get_if<Error>(&state_)) {
      error->message = fmt::format("{}: {}", context, error->message);
    }
    return std::move(*this);
  }

 private:
  std::variant<T, Error> state_;
};

}  // namespace pmud

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are keywords and declarations.
#define PMUD_JOIN_(a, b) a##b
#define PMUD_NAME_(line) PMUD_JOIN_(result_at_, line)
#define PMUD_TRY_(leave, name, ...) \
  auto name = __VA_ARGS__;          \
  if (!name.ok()) leave name.error()
#define PMUD_ASSIGN_(leave, name, target, ...) \
  PMUD_TRY_(leave, name, __VA_ARGS__);         \
  target = *std::move(name)
// NOLINTEND(bugprone-macro-parentheses)

// Each of these evaluates a Result, and returns from the calling function if it is an error.
// PMUD_ASSIGN otherwise moves the value into `target`, which may be a declaration. The CO forms are
// for coroutines.
#define PMUD_TRY(...)                         \
  do {                                        \
    PMUD_TRY_(return, outcome_, __VA_ARGS__); \
  } while (false)
#define PMUD_CO_TRY(...)                         \
  do {                                           \
    PMUD_TRY_(co_return, outcome_, __VA_ARGS__); \
  } while (false)
#define PMUD_ASSIGN(target, ...) PMUD_ASSIGN_(return, PMUD_NAME_(__COUNTER__), target, __VA_ARGS__)
#define PMUD_CO_ASSIGN(target, ...) \
  PMUD_ASSIGN_(co_return, PMUD_NAME_(__COUNTER__), target, __VA_ARGS__)
