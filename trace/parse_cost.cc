#include "trace/parse_cost.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <algorithm>
#include <array>

#include "proto/trace.pb.h"

namespace pmud {
namespace {

using google::protobuf::io::CodedInputStream;
using Wire = google::protobuf::internal::WireFormatLite;

// What a length-delimited field holds. kOther is a message with only text and single numbers in it.
enum Part {
  kBatch,
  kHeader,
  kProbe,
  kField,
  kDefinitions,
  kFrame,
  kSamples,
  kProgress,
  kWhy,
  kWait,
  kOther,
  kNumbers,
  kText
};

// Protobuf's lite runtime has no reflection, so this table says which fields hold messages, and how
// large the object for each is. Any other field is counted as text, or as numbers where there are
// lists of those. That covers the fields of later versions too, which stay unparsed.
struct Nesting {
  Part parent;
  int field;
  Part part;
  size_t bytes;
};
constexpr auto kNestings = std::to_array<Nesting>({
    {kBatch, pb::Batch::kHeaderFieldNumber, kHeader, 0},
    {kBatch, pb::Batch::kHeaderCopyFieldNumber, kHeader, 0},
    {kBatch, pb::Batch::kDefinitionsFieldNumber, kDefinitions, 0},
    {kBatch, pb::Batch::kSamplesFieldNumber, kSamples, 0},
    {kBatch, pb::Batch::kProgressFieldNumber, kProgress, 0},
    {kProgress, pb::Progress::kProcessEndsFieldNumber, kOther, sizeof(pb::Progress::ProcessEnd)},
    {kProgress, pb::Progress::kVariablesFieldNumber, kOther, sizeof(pb::Progress::Variable)},
    {kHeader, pb::Header::kProbesFieldNumber, kProbe, sizeof(pb::Probe)},
    {kHeader, pb::Header::kOriginFieldNumber, kOther, 0},
    {kHeader, pb::Header::kReturnsFieldNumber, kNumbers, 0},
    {kHeader, pb::Header::kModulesFieldNumber, kOther, sizeof(pb::Module)},
    {kProbe, pb::Probe::kFieldsFieldNumber, kField, sizeof(pb::Field)},
    {kField, pb::Field::kEnumeratorsFieldNumber, kOther, sizeof(pb::Enumerator)},
    {kField, pb::Field::kPartsFieldNumber, kField, sizeof(pb::Field)},
    {kDefinitions, pb::Definitions::kModulesFieldNumber, kOther, sizeof(pb::Module)},
    {kDefinitions, pb::Definitions::kFramesFieldNumber, kFrame, sizeof(pb::Frame)},
    {kDefinitions, pb::Definitions::kStacksFieldNumber, kNumbers, sizeof(pb::Stack)},
    {kDefinitions, pb::Definitions::kThreadsFieldNumber, kOther, sizeof(pb::Thread)},
    {kFrame, pb::Frame::kLocationsFieldNumber, kOther, sizeof(pb::Location)},
    {kSamples, pb::Samples::kCountersFieldNumber, kNumbers, sizeof(pb::CounterColumn)},
    {kSamples, pb::Samples::kAggregatesFieldNumber, kOther, sizeof(pb::Aggregate)},
    {kSamples, pb::Samples::kBlobsFieldNumber, kText, sizeof(std::string)},
    {kSamples, pb::Samples::kWhysFieldNumber, kWhy, sizeof(pb::Why)},
    {kWhy, pb::Why::kWaitsFieldNumber, kWait, sizeof(pb::Wait)},
    {kWhy, pb::Why::kProfileFieldNumber, kOther, sizeof(pb::Activity)},
});

// Each object also costs a pointer to it and the allocator's bookkeeping.
constexpr size_t kAllocationBytes = 24;
// One byte can become a 64-bit number, in an array that has just doubled its capacity.
constexpr size_t kNumberBytes = 16;
// No input costs more than this for each byte, so a small batch needs no closer look.
constexpr size_t kMostPerByte = 80;
static_assert(sizeof(pb::Field) + kAllocationBytes <= 2 * kMostPerByte);
static_assert(sizeof(pb::Probe) + kAllocationBytes <= 2 * kMostPerByte);

// These two have fields whose tags take two bytes.
static_assert(std::max(sizeof(pb::Why), sizeof(pb::Wait)) + kAllocationBytes <= 3 * kMostPerByte);

bool HasListsOfNumbers(Part part) { return part == kSamples || part == kWhy || part == kWait; }

Nesting NestingOf(Part parent, int field) {
  const auto* found = std::ranges::find_if(
      kNestings, [&](const Nesting& own) { return own.parent == parent && own.field == field; });
  if (found != kNestings.end()) return *found;
  return {parent, field, HasListsOfNumbers(parent) ? kNumbers : kText, sizeof(std::string)};
}

// Adds the memory that parsing `bytes` would take to `cost`, and stops early once that is over the
// limit. Returns false if the bytes are malformed.
bool AddCost(std::string_view bytes, Part part, int depth, size_t& cost) {
  // A field's parts are fields too. Protobuf itself refuses what is nested deeper than this.
  constexpr int kMaxMessageDepth = 100;
  if (depth > kMaxMessageDepth) return false;
  if (part == kNumbers || part == kText) {
    cost += bytes.size() * (part == kNumbers ? kNumberBytes : 1);
    return true;
  }
  CodedInputStream in(reinterpret_cast<const uint8_t*>(bytes.data()),
                      static_cast<int>(bytes.size()));
  while (cost <= kMaxParsedBytes && in.CurrentPosition() < std::ssize(bytes)) {
    const uint32_t tag = in.ReadTag();
    if (Wire::GetTagWireType(tag) != Wire::WIRETYPE_LENGTH_DELIMITED) {
      if (HasListsOfNumbers(part)) cost += kNumberBytes;
      if (!Wire::SkipField(&in, tag)) return false;
      continue;
    }
    int length = 0;
    if (!in.ReadVarintSizeAsInt(&length)) return false;
    const int start = in.CurrentPosition();
    const Nesting nesting = NestingOf(part, Wire::GetTagFieldNumber(tag));
    cost += nesting.bytes + kAllocationBytes;
    if (!in.Skip(length)) return false;
    if (!AddCost(bytes.substr(start, length), nesting.part, depth + 1, cost)) return false;
  }
  return true;
}

}  // namespace

Result<> CheckParseCost(std::string_view content) {
  if (content.size() * kMostPerByte <= kMaxParsedBytes) return Ok{};
  size_t cost = 0;
  if (!AddCost(content, kBatch, /*depth=*/0, cost)) return Fail("a packet's content is malformed");
  if (cost <= kMaxParsedBytes) return Ok{};
  return Fail("a packet would take more than the limit of {} MiB to read", kMaxParsedBytes >> 20);
}

}  // namespace pmud
