// Clang 14 and GCC mangle this function's name differently, so Debian's libfmt lacks it for a
// fuzzer.
#include <fmt/format.h>

template void fmt::detail::vformat_to<char>(fmt::detail::buffer<char>&, fmt::string_view,
                                            fmt::format_args, fmt::detail::locale_ref);
