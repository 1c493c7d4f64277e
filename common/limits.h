// The limits and versions that pmud and its clients both know. docs/limits.md lists them for users.
#pragma once

#include <cstddef>
#include <cstdint>

namespace pmud {

inline constexpr uint32_t kProtocolVersion = 1;
inline constexpr const char* kDefaultSocketPath = "/run/pmud/pmud.sock";

inline constexpr size_t kMaxRequestBytes = size_t{4} << 20;
inline constexpr size_t kMaxReplyBytes = size_t{65} << 20;
inline constexpr size_t kMaxDescriptorsPerMessage = 250;
inline constexpr size_t kMaxDescriptorsPerConnection = 4096;

inline constexpr size_t kMaxSpecs = 20'000;
inline constexpr size_t kMaxWhereBytes = 16'384;
inline constexpr size_t kMaxProbes = 100'000;
// The probes and, for whole calls, their exits.
inline constexpr size_t kMaxSites = 1'000'000;
inline constexpr size_t kMaxTargets = 1024;
inline constexpr size_t kMaxCounters = 8;
inline constexpr uint32_t kDefaultMaxStack = 127;
inline constexpr uint32_t kMaxStackFrames = 16'384;
inline constexpr uint64_t kMinBufferBytes = 4096;
inline constexpr uint64_t kMaxBufferBytes = uint64_t{1} << 30;
// Of a detached session.
inline constexpr uint64_t kDefaultBacklogBytes = uint64_t{32} << 20;
inline constexpr uint64_t kMinBacklogBytes = uint64_t{64} << 10;
inline constexpr uint64_t kMaxDurationNs = uint64_t{3650} * 86'400 * 1'000'000'000;

inline constexpr size_t kMaxExpressionBytes = 4096;
inline constexpr int kMaxExpressionDepth = 200;
// Of one probe. A struct that is shown member by member has one for each.
inline constexpr size_t kMaxFields = 48;
// Of a string, a buffer, an array or a list: unless the trace asks otherwise, and at most.
inline constexpr uint64_t kDefaultValueBytes = uint64_t{1} << 20;
inline constexpr uint64_t kMaxValueBytes = uint64_t{32} << 20;
// Of all those of one sample.
inline constexpr uint64_t kMaxSampleBytes = uint64_t{48} << 20;
inline constexpr uint64_t kMaxListElements = uint64_t{1} << 20;
inline constexpr uint32_t kMaxSlowest = 10'000;

inline constexpr size_t kMaxSamplesPerPacket = 8192;
// A frame ends with the sample that takes its values past this.
inline constexpr size_t kPacketValueBytes = size_t{1} << 20;
// Of a frame's content, before and after compression.
inline constexpr size_t kMaxPacketBytes = size_t{64} << 20;
// Names and paths from a target are cut to this.
inline constexpr size_t kMaxNameBytes = 4096;

}  // namespace pmud
