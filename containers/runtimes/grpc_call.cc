#include "containers/runtimes/grpc_call.h"

#include <nghttp2/nghttp2.h>

#include <cstring>
#include <memory>
#include <vector>

#include "containers/runtimes/runtime_socket.h"

namespace pmud {
namespace {

// A message begins with a byte that says if it is compressed, and four that give its length.
constexpr size_t kGrpcPrefixBytes = 5;
constexpr std::string_view kGrpcOk = "0";
constexpr std::string_view kGrpcUnimplemented = "12";

struct GrpcAnswer {
  std::string body;
  std::string status;
  std::string message;
  bool is_complete = false;
};

using Http2Session = std::unique_ptr<nghttp2_session, decltype(&nghttp2_session_del)>;

std::string_view AsText(const uint8_t* bytes, size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

int OnGrpcHeader(nghttp2_session* /*session*/, const nghttp2_frame* /*frame*/, const uint8_t* name,
                 size_t name_size, const uint8_t* value, size_t value_size, uint8_t /*flags*/,
                 void* context) {
  auto& answer = *static_cast<GrpcAnswer*>(context);
  if (AsText(name, name_size) == "grpc-status") answer.status = AsText(value, value_size);
  if (AsText(name, name_size) == "grpc-message") answer.message = AsText(value, value_size);
  return 0;
}

int OnGrpcData(nghttp2_session* /*session*/, uint8_t /*flags*/, int32_t /*stream*/,
               const uint8_t* data, size_t size, void* context) {
  static_cast<GrpcAnswer*>(context)->body += AsText(data, size);
  return 0;
}

int OnGrpcEnd(nghttp2_session* /*session*/, int32_t /*stream*/, uint32_t /*error*/, void* context) {
  static_cast<GrpcAnswer*>(context)->is_complete = true;
  return 0;
}

// The request is an empty message, so it is only a prefix of zeros.
ssize_t WriteEmptyRequest(nghttp2_session* /*session*/, int32_t /*stream*/, uint8_t* buffer,
                          size_t room, uint32_t* flags, nghttp2_data_source* /*source*/,
                          void* /*context*/) {
  if (room < kGrpcPrefixBytes) return NGHTTP2_ERR_CALLBACK_FAILURE;
  std::memset(buffer, 0, kGrpcPrefixBytes);
  *flags |= NGHTTP2_DATA_FLAG_EOF;
  return kGrpcPrefixBytes;
}

Result<Http2Session> StartSession(GrpcAnswer& answer) {
  nghttp2_session_callbacks* callbacks = nullptr;
  if (nghttp2_session_callbacks_new(&callbacks) != 0) return Fail("out of memory");
  nghttp2_session_callbacks_set_on_header_callback(callbacks, OnGrpcHeader);
  nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, OnGrpcData);
  nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, OnGrpcEnd);
  nghttp2_session* session = nullptr;
  const int status = nghttp2_session_client_new(&session, callbacks, &answer);
  nghttp2_session_callbacks_del(callbacks);
  if (status != 0) return Fail("{}", nghttp2_strerror(status));
  return Http2Session(session, nghttp2_session_del);
}

Result<> SubmitRequest(nghttp2_session* session, const std::string& method) {
  std::vector<std::pair<std::string, std::string>> texts{{":method", "POST"},
                                                         {":scheme", "http"},
                                                         {":path", method},
                                                         {":authority", "localhost"},
                                                         {"content-type", "application/grpc"},
                                                         {"te", "trailers"}};
  std::vector<nghttp2_nv> headers;
  headers.reserve(texts.size());
  for (auto& [name, value] : texts) {
    headers.push_back({.name = reinterpret_cast<uint8_t*>(name.data()),
                       .value = reinterpret_cast<uint8_t*>(value.data()),
                       .namelen = name.size(),
                       .valuelen = value.size()});
  }
  const nghttp2_data_provider body{.read_callback = WriteEmptyRequest};
  int status = nghttp2_submit_settings(session, NGHTTP2_FLAG_NONE, nullptr, 0);
  if (status == 0)
    status =
        nghttp2_submit_request(session, nullptr, headers.data(), headers.size(), &body, nullptr);
  if (status < 0) return Fail("{}", nghttp2_strerror(status));
  return Ok{};
}

Result<> SendWhatWaits(nghttp2_session* session, RuntimeSocket& socket) {
  while (true) {
    const uint8_t* bytes = nullptr;
    const ssize_t size = nghttp2_session_mem_send(session, &bytes);
    if (size < 0) return Fail("{}", nghttp2_strerror(static_cast<int>(size)));
    if (size == 0) return Ok{};
    PMUD_TRY(socket.Send(AsText(bytes, size)));
  }
}

}  // namespace

Result<std::string> CallGrpc(const std::string& socket_path, const std::string& method) {
  PMUD_ASSIGN(RuntimeSocket socket, RuntimeSocket::Connect(socket_path));
  GrpcAnswer answer;
  PMUD_ASSIGN(const Http2Session session, StartSession(answer));
  PMUD_TRY(SubmitRequest(session.get(), method));
  while (!answer.is_complete) {
    PMUD_TRY(SendWhatWaits(session.get(), socket));
    PMUD_ASSIGN(const std::string chunk, socket.Receive());
    if (chunk.empty()) return Fail("it closed the connection");
    const ssize_t taken = nghttp2_session_mem_recv(
        session.get(), reinterpret_cast<const uint8_t*>(chunk.data()), chunk.size());
    if (taken < 0) return Fail("{}", nghttp2_strerror(static_cast<int>(taken)));
  }
  if (answer.status == kGrpcUnimplemented) return SystemError(ENOSYS, method);
  if (answer.status != kGrpcOk || answer.body.size() < kGrpcPrefixBytes)
    return Fail("it answered \"{}\", with status {}", answer.message, answer.status);
  return answer.body.substr(kGrpcPrefixBytes);
}

}  // namespace pmud
