// Writes where the time of some calls went as JSON. docs/why.md lists its keys.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <string>
#include <string_view>

#include "client/views/why/why_subject.h"

namespace pmud {

class WhyJsonWriter {
 public:
  // Appends the member `key`, as json_parts.h would. `why` is null for a call without a duration.
  void Append(std::string_view key, const Why* why, const WhySubject& subject, std::string& out);

  // Call this before the stacks that it has seen go away.
  void Forget();

 private:
  void AppendStack(const Stack* stack, const WhySubject& subject, std::string& out);
  void AppendWaker(const Wait& wait, const WhySubject& subject, std::string& out);
  void AppendWait(const Wait& wait, const WhySubject& subject, std::string& out);

  boost::unordered_flat_map<const Stack*, std::string> stacks_;
  size_t stack_bytes_ = 0;
};

}  // namespace pmud
