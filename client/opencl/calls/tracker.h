// Follows the programs and kernels of each process through their calls, and turns samples into
// ClCalls.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "client/opencl/calls/call.h"
#include "client/opencl/calls/details.h"
#include "client/opencl/calls/program_dump.h"

namespace pmud {

// A sample's values, by the names in api.cc. One that it lacks is unknown.
class ClValues {
 public:
  using Index = boost::unordered_flat_map<std::string_view, int>;

  ClValues(const pb::Probe& probe, const Index& index, const Sample& sample)
      : probe_(probe), index_(index), sample_(sample) {}

  const pb::Field* FieldOf(std::string_view name) const;
  Value operator[](std::string_view name) const;
  // 0 if it is unknown.
  uint64_t Number(std::string_view name) const;

 private:
  const pb::Probe& probe_;
  const Index& index_;
  const Sample& sample_;
};

class ClTracker {
 public:
  // The header must outlive it.
  ClTracker(const pb::Header& header, std::string dump_folder, bool writes_json);

  // Every sample must pass through here, in order, whether it is shown or not.
  ClCall Follow(const Sample& sample);

  const Result<>& status() const { return dump_.status(); }

 private:
  // A program or a kernel.
  struct Object {
    uint64_t made_ns = 0;
    uint64_t references = 1;
    std::string name;
    uint64_t program = 0;
    std::string stem;  // of its files in the dump
    std::shared_ptr<const std::string> text;
  };
  using Key = std::tuple<std::string_view, uint32_t, uint64_t>;  // host, pid, and a handle or a tid

  static Key KeyOf(const ClCall& call, uint64_t handle) {
    return {call.thread.host, call.thread.pid, handle};
  }
  Object& Make(const ClCall& call, uint64_t handle);
  const Object& Find(const ClCall& call, uint64_t handle) const;
  std::shared_ptr<const std::string> Hold(std::string text);

  Details DetailsOf(ClCall& call) const { return {writes_json_, call.details}; }
  void Launch(const ClValues& values, ClCall& call);
  void AddProgram(const ClValues& values, ClCall& call);
  void Build(const ClValues& values, ClCall& call);
  void AddKernel(const ClValues& values, ClCall& call);
  void AddKernels(const ClValues& values, ClCall& call);
  void Count(const ClValues& values, const ClCall& call);

  const pb::Header& header_;
  const bool writes_json_;
  std::vector<ClRole> roles_;
  std::vector<ClValues::Index> indexes_;
  ProgramDump dump_;
  size_t held_bytes_ = 0;
  std::map<Key, Object> objects_;
  // By thread: the layer's last number, and when it gave it.
  std::map<Key, std::pair<uint64_t, uint64_t>> enqueued_;
  uint64_t launches_ = 0;
  uint64_t first_launch_ns_ = 0;
};

}  // namespace pmud
