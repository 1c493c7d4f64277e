// The limits and versions that pmud and its clients both know. docs/limits.md lists them for users.
#pragma once

#include <cstddef>
#include <cstdint>

namespace pmud {

inline constexpr uint32_t kProtocolVersion = 1;
// See Hello.revision in proto/control.proto.
inline constexpr uint32_t kProtocolRevision = 2;
inline constexpr const char* kDefaultSocketPath = "/run/pmud/pmud.sock";

// The connection between a client and the daemon.
inline constexpr size_t kMaxRequestBytes = size_t{4} << 20;
inline constexpr size_t kMaxReplyBytes = size_t{65} << 20;
inline constexpr size_t kMaxDescriptorsPerMessage = 250;
inline constexpr size_t kMaxDescriptorsPerConnection = 4096;

// What one trace may ask for.
inline constexpr size_t kMaxSpecs = 20'000;
inline constexpr size_t kMaxWhereBytes = 16'384;
inline constexpr size_t kMaxProbes = 100'000;
// A site is one probed instruction. A probe has one for its entry and, if whole calls are traced,
// one for each exit.
inline constexpr size_t kMaxSites = 1'000'000;
inline constexpr size_t kMaxTargets = 1024;
inline constexpr size_t kMaxTargetCgroups = 1024;
inline constexpr size_t kMaxDebugFolders = 16;
// How many SPECs may leave it to pmud to find their files.
inline constexpr size_t kMaxSearchedSpecs = 1024;
inline constexpr size_t kMaxCounters = 8;
inline constexpr uint32_t kDefaultMaxStack = 127;
inline constexpr uint32_t kMaxStackFrames = 16'384;
inline constexpr uint64_t kMinBufferBytes = 4096;
inline constexpr uint64_t kMaxBufferBytes = uint64_t{1} << 30;
// The backlog holds a detached session's latest packets, for clients that attach later.
inline constexpr uint64_t kDefaultBacklogBytes = uint64_t{32} << 20;
inline constexpr uint64_t kMinBacklogBytes = uint64_t{64} << 10;
inline constexpr uint64_t kMaxDurationNs = uint64_t{3650} * 86'400 * 1'000'000'000;

// Expressions, and the values that they capture.
inline constexpr size_t kMaxExpressionBytes = 4096;
inline constexpr int kMaxExpressionDepth = 200;
// The most fields that one probe may have. A struct that is shown member by member takes a field
// for each member.
inline constexpr size_t kMaxFields = 48;
// Contents are cut beyond this many levels, elements of one list, and members of one struct. A list
// of plain numbers is limited only in bytes.
inline constexpr int kMaxContentsDepth = 8;
inline constexpr uint32_t kMaxContentsElements = 1000;
inline constexpr size_t kMaxContentsMembers = 64;
// How far pmud looks for the NUL of a wide string, of a string inside contents, or for len().
inline constexpr uint32_t kMaxMeasuredCharacters = 4096;
// How much of one string, buffer, array or list is captured by default, and how much a trace may
// ask for.
inline constexpr uint64_t kDefaultValueBytes = uint64_t{1} << 20;
inline constexpr uint64_t kMaxValueBytes = uint64_t{32} << 20;
// The most bytes that all the values of one sample may take together.
inline constexpr uint64_t kMaxSampleBytes = uint64_t{48} << 20;
inline constexpr uint64_t kMaxListElements = uint64_t{1} << 20;
inline constexpr uint32_t kMaxSlowest = 10'000;

// Packets, which are the units of a live stream and of a recording.
inline constexpr size_t kMaxSamplesPerPacket = 8192;
// The encoder ends a packet once its captured values take more bytes than this.
inline constexpr size_t kPacketValueBytes = size_t{1} << 20;
// A packet's content must fit in this both before and after compression.
inline constexpr size_t kMaxPacketBytes = size_t{64} << 20;
// Names and paths that come from a target are cut to this length.
inline constexpr size_t kMaxNameBytes = 4096;

}  // namespace pmud
