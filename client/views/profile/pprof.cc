// --format pprof: writes a gzipped profile for pprof, with a sample type for each weight.
// proto/pprof.proto has the schema.
#include <zlib.h>

#include <array>
#include <map>

#include "client/views/profile/profile_formats.h"
#include "common/text.h"
#include "proto/pprof.pb.h"

namespace pmud {
namespace {

void WriteGzipped(std::string bytes, Output& output) {
  constexpr int kGzipWindowBits = MAX_WBITS + 16;
  z_stream stream{};
  int status = deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, kGzipWindowBits, MAX_MEM_LEVEL,
                            Z_DEFAULT_STRATEGY);
  if (status != Z_OK) {
    output.Write(bytes);  // pprof reads an uncompressed profile too.
    return;
  }
  stream.next_in = reinterpret_cast<Bytef*>(bytes.data());
  stream.avail_in = bytes.size();
  std::array<char, 1 << 16> part{};
  while (status == Z_OK) {
    stream.next_out = reinterpret_cast<Bytef*>(part.data());
    stream.avail_out = part.size();
    status = deflate(&stream, Z_FINISH);
    output.Write({part.data(), part.size() - stream.avail_out});
  }
  deflateEnd(&stream);
}

// The format stores each string, mapping, function and location once, and refers to it by a number.
// The functions below add an entry when they first meet it, and return its number.
class PprofBuilder {
 public:
  // String 0 must be the empty one.
  explicit PprofBuilder(const Profile& profile) : profile_(profile) { Text(""); }

  std::string Build() {
    AddFacts();
    for (const Profile::Row& row : profile_.rows) AddSample(row);
    return out_.SerializeAsString();
  }

 private:
  int64_t Text(std::string_view text) {
    const auto [known, is_new] = strings_.try_emplace(Printable(text), strings_.size());
    if (is_new) out_.add_strings(known->first);
    return known->second;
  }

  void AddFacts() {
    for (const Weight& weight : profile_.weights) {
      pprof::ValueType& type = *out_.add_value_types();
      type.set_name(Text(weight.name));
      const char* unit = weight.is_bytes ? "bytes" : "count";
      type.set_unit(Text(weight.is_time ? "nanoseconds" : unit));
    }
    out_.set_default_value_type(Text(profile_.weights[profile_.chosen_weight].name));
    const pb::Header& header = profile_.header;
    *out_.mutable_period_type() = out_.value_types(0);
    out_.set_period(SampleEvery(header));
    out_.set_start_wall_ns(static_cast<int64_t>(FirstWallNs(header)));
    if (profile_.summary)
      out_.set_duration_ns(
          static_cast<int64_t>(DurationUntil(header, profile_.summary->end_time_ns())));
    out_.add_comments(Text(profile_.summary_line));
    for (const std::string& notice : profile_.notices) out_.add_comments(Text(notice));
  }

  uint64_t MappingOf(const Profile::Frame& frame) {
    if (frame.module.empty()) return 0;
    const auto [known, is_new] =
        mappings_.try_emplace({frame.module, frame.build_id}, mappings_.size() + 1);
    if (!is_new) return known->second;
    pprof::Mapping& mapping = *out_.add_mappings();
    mapping.set_id(known->second);
    mapping.set_path(Text(frame.module));
    mapping.set_build_id(Text(Hex(frame.build_id)));
    mapping.set_has_functions(true);
    mapping.set_has_files(true);
    mapping.set_has_lines(true);
    mapping.set_has_inlined_frames(true);
    return known->second;
  }

  void AddLine(const Profile::Frame& frame, pprof::Location& location) {
    const auto [known, is_new] =
        functions_.try_emplace({frame.name, frame.file}, functions_.size() + 1);
    if (is_new) {
      pprof::Function& function = *out_.add_functions();
      function.set_id(known->second);
      function.set_name(Text(frame.name));
      function.set_file(Text(frame.file));
    }
    pprof::Line& line = *location.add_lines();
    line.set_function(known->second);
    line.set_line(frame.line);
  }

  // A location is one machine frame together with the calls that were inlined into it. An empty
  // list gives the location that marks where a stack was cut.
  uint64_t LocationOf(const std::vector<uint32_t>& frames) {
    const auto [known, is_new] = locations_.try_emplace(frames, locations_.size() + 1);
    if (!is_new) return known->second;
    pprof::Location& location = *out_.add_locations();
    location.set_id(known->second);
    if (frames.empty()) AddLine({"[cut]"}, location);
    for (const uint32_t frame : frames) {
      location.set_mapping(MappingOf(profile_.frames[frame]));
      location.set_address(profile_.frames[frame].address);
      AddLine(profile_.frames[frame], location);
    }
    return known->second;
  }

  void AddSample(const Profile::Row& row) {
    pprof::Sample& sample = *out_.add_samples();
    for (const uint64_t value : row.self)
      sample.add_values(static_cast<int64_t>(std::min<uint64_t>(value, INT64_MAX)));
    std::vector<uint32_t> machine_frame;
    for (size_t i = 0; i < row.frames.size(); ++i) {
      machine_frame.push_back(row.frames[i]);
      const bool is_last = i + 1 == row.frames.size();
      if (profile_.frames[row.frames[i]].is_inlined && !is_last) continue;
      sample.add_locations(LocationOf(machine_frame));
      machine_frame.clear();
    }
    if (row.is_cut) sample.add_locations(LocationOf({}));
    const auto add_label = [&](std::string_view key, std::string_view text) {
      pprof::Label& label = *sample.add_labels();
      label.set_key(Text(key));
      label.set_text(Text(text));
    };
    add_label("probe", NameOf(profile_.ProbeOf(row)));
    for (const Profile::Label& label : row.labels) add_label(label.key, label.text);
  }

  const Profile& profile_;
  pprof::Profile out_;
  std::map<std::string, int64_t> strings_;
  std::map<std::pair<std::string, std::string>, uint64_t> mappings_;   // By path and build id.
  std::map<std::pair<std::string, std::string>, uint64_t> functions_;  // By name and file.
  std::map<std::vector<uint32_t>, uint64_t> locations_;
};

}  // namespace

void WritePprof(const Profile& profile, Output& output) {
  WriteGzipped(PprofBuilder(profile).Build(), output);
}

}  // namespace pmud
