#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

#include "containers/runtimes/json_reading.h"
#include "containers/runtimes/runtime_socket.h"
#include "containers/runtimes/runtimes.h"

namespace pmud {
namespace {

Result<std::string> HttpGet(const std::string& socket_path, const std::string& target) {
  PMUD_ASSIGN(RuntimeSocket socket, RuntimeSocket::Connect(socket_path));
  // With version 1.0 the server closes the connection after its answer.
  PMUD_TRY(socket.Send(fmt::format("GET {} HTTP/1.0\r\nHost: localhost\r\n\r\n", target)));
  std::string answer;
  while (true) {
    PMUD_ASSIGN(const std::string chunk, socket.Receive());
    if (chunk.empty()) break;
    answer += chunk;
  }
  if (answer.empty()) return Fail("it closed the connection");

  boost::beast::http::response_parser<boost::beast::http::string_body> parser;
  parser.eager(true);
  parser.body_limit(kMaxRuntimeAnswerBytes);
  boost::system::error_code error;
  parser.put(boost::asio::buffer(answer), error);
  if (!error && !parser.is_done()) parser.put_eof(error);
  if (error) return Fail("its answer cannot be read: {}", error.message());
  if (parser.get().result() != boost::beast::http::status::ok)
    return Fail("it answered with status {}", parser.get().result_int());
  return parser.release().body();
}

// A name is "/web". A container that others link to also has names such as "/other/alias".
std::string OwnDockerName(const rapidjson::Value& names) {
  for (const rapidjson::Value& entry : JsonElements(names)) {
    const std::string name = JsonText(entry);
    if (name.rfind('/') == 0) return name.substr(1);
  }
  return {};
}

Result<std::vector<RuntimeEntry>> ListDockerContainers(const std::string& socket) {
  // Without "all", a container that is just starting would be left out.
  PMUD_ASSIGN(const std::string body, HttpGet(socket, "/containers/json?all=1"));
  rapidjson::Document list;
  PMUD_TRY(ParseJson(body, list));
  std::vector<RuntimeEntry> entries;
  for (const rapidjson::Value& container : JsonElements(list)) {
    entries.push_back({.id = JsonText(JsonMember(container, "Id")),
                       .name = {OwnDockerName(JsonMember(container, "Names"))}});
  }
  return entries;
}

}  // namespace

Result<std::vector<RuntimeEntry>> AskDocker() {
  const std::vector<std::string> sockets = RuntimeSockets("DOCKER_HOST", {"/run/docker.sock"});
  if (sockets.empty()) return std::vector<RuntimeEntry>();
  return ListDockerContainers(sockets.front()).Context(sockets.front());
}

}  // namespace pmud
