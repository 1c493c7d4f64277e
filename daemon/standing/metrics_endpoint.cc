#include "daemon/standing/metrics_endpoint.h"

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/core/tcp_stream.hpp>
#include <boost/beast/http.hpp>
#include <list>

#include "daemon/log/log.h"

namespace pmud {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using HttpStream = boost::beast::tcp_stream;
using Tcp = asio::ip::tcp;

struct MetricsEndpoint::State {
  Tcp::acceptor acceptor;
  Scrape scrape;
  std::list<std::shared_ptr<HttpStream>> clients;  // The oldest comes first.
  int responses_under_way = 0;
};

namespace {

constexpr size_t kMaxHttpClients = 64;
// Each response holds the whole page in memory.
constexpr int kMaxResponsesUnderWay = 8;
constexpr std::chrono::seconds kHttpTimeout(10);

using HttpRequest = http::request<http::empty_body>;
using HttpResponse = http::response<http::string_body>;

bool AsksForMetrics(const HttpRequest& request) {
  const std::string_view target = request.target();
  const std::string_view path = target.substr(0, target.find('?'));
  return request.method() == http::verb::get && path == "/metrics";
}

Task<> AnswerHttpClient(std::shared_ptr<MetricsEndpoint::State> state,
                        std::shared_ptr<HttpStream> client) {
  boost::system::error_code error;
  auto into_error = asio::redirect_error(asio::use_awaitable_t<>(), error);
  boost::beast::flat_buffer buffer;
  HttpRequest request;
  client->expires_after(kHttpTimeout);
  co_await http::async_read(*client, buffer, request, into_error);

  ++state->responses_under_way;
  HttpResponse response(http::status::ok, request.version());
  if (error || !AsksForMetrics(request)) {
    response.result(error ? http::status::bad_request : http::status::not_found);
    response.body() = "pmud answers only GET /metrics.\n";
  } else if (state->responses_under_way > kMaxResponsesUnderWay) {
    response.result(http::status::service_unavailable);
    response.body() = "Too many scrapes are under way. Try again.\n";
  } else {
    response.body() = co_await state->scrape();
  }
  response.set(http::field::content_type, "text/plain; version=0.0.4; charset=utf-8");
  response.keep_alive(false);
  response.prepare_payload();
  co_await http::async_write(*client, response, into_error);
  --state->responses_under_way;
  state->clients.remove(client);
}

Task<> AcceptHttpClients(std::shared_ptr<MetricsEndpoint::State> state) {
  boost::system::error_code error;
  auto into_error = asio::redirect_error(asio::use_awaitable_t<>(), error);
  const Executor executor = state->acceptor.get_executor();
  asio::steady_timer pause(executor);
  while (state->acceptor.is_open()) {
    Tcp::socket socket = co_await state->acceptor.async_accept(into_error);
    if (!state->acceptor.is_open()) break;
    if (error) {
      // An error such as running out of descriptors would otherwise repeat in a busy loop.
      pause.expires_after(std::chrono::milliseconds(100));
      co_await pause.async_wait(into_error);
      continue;
    }
    // The oldest client makes way, so that silent connections cannot keep Prometheus out.
    if (state->clients.size() == kMaxHttpClients) {
      state->clients.front()->close();
      state->clients.pop_front();
    }
    const auto client = std::make_shared<HttpStream>(std::move(socket));
    state->clients.push_back(client);
    StartTask(executor, AnswerHttpClient(state, client));
  }
}

std::string MetricsUrl(const std::string& address, bool is_v6, uint16_t port) {
  if (is_v6) return fmt::format("http://[{}]:{}/metrics", address, port);
  return fmt::format("http://{}:{}/metrics", address, port);
}

}  // namespace

Result<std::unique_ptr<MetricsEndpoint>> MetricsEndpoint::Open(const Executor& executor,
                                                               const Endpoint& endpoint,
                                                               Scrape scrape) {
  auto state = std::make_shared<State>(State{Tcp::acceptor(executor), std::move(scrape)});
  Tcp::acceptor& acceptor = state->acceptor;
  boost::system::error_code error;
  const Tcp::endpoint local(asio::ip::make_address(endpoint.address, error), endpoint.port);
  if (!error) acceptor.open(local.protocol(), error);
  if (!error) acceptor.set_option(Tcp::acceptor::reuse_address(true), error);
  if (!error) acceptor.bind(local, error);
  if (!error) acceptor.listen(Tcp::acceptor::max_listen_connections, error);
  const bool is_v6 = local.address().is_v6();
  if (error) {
    return Error{fmt::format("cannot serve {}: {}. Choose another metrics.listen.",
                             MetricsUrl(endpoint.address, is_v6, endpoint.port), error.message()),
                 error.value()};
  }
  // If the config gives the port 0, the kernel has chosen one.
  const uint16_t port = acceptor.local_endpoint(error).port();
  Log("metrics are at " + MetricsUrl(endpoint.address, is_v6, port));
  StartTask(executor, AcceptHttpClients(state));
  return std::make_unique<MetricsEndpoint>(std::move(state));
}

MetricsEndpoint::~MetricsEndpoint() {
  boost::system::error_code ignored;
  state_->acceptor.close(ignored);
  for (const std::shared_ptr<HttpStream>& client : state_->clients) client->socket().close(ignored);
}

}  // namespace pmud
