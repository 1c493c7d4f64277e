// A compiler may drop a result that no caller uses, or a part of one, and leave the debug info as
// it was. This tells what the code proves about the result's registers. There is an implementation
// for each processor.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace pmud {

enum class ResultKind { kInteger, kSecondInteger, kFloat };

// `code` is a whole function with the default calling convention, and begins at `address`.
bool NeverSetsResult(std::string_view code, uint64_t address, ResultKind kind);

// Returns true only if the code proves that it returns something in that register: it writes the
// register just before a return, and does not use it.
bool SetsResult(std::string_view code, ResultKind kind);

// Returns true only if the code, which follows a call, soon reads that register of the result.
bool UsesResult(std::string_view code, ResultKind kind);

// The registers of an integer result, and the one in which the caller passes the address for a
// result in memory.
extern const std::array<uint32_t, 2> kIntegerResultRegisters;
extern const uint32_t kResultAddressRegister;

// Returns true only if the code proves that it takes an address in kResultAddressRegister.
bool ReadsResultAddress(std::string_view code);

}  // namespace pmud
