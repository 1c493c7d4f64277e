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
using Stream = boost::beast::tcp_stream;
using Tcp = asio::ip::tcp;

struct MetricsEndpoint::State {
  Tcp::acceptor acceptor;
  Scrape scrape;
  std::list<std::shared_ptr<Stream>> clients;  // the oldest first
  // Each scrape holds all of the text in memory.
  int scrapes = 0;
};

namespace {

constexpr size_t kMaxClients = 64;
constexpr int kMaxScrapes = 8;
constexpr std::chrono::seconds kPatience(10);

using State = MetricsEndpoint::State;

Task<> Answer(std::shared_ptr<State> state, std::shared_ptr<Stream> client) {
  boost::system::error_code error;
  auto noting_errors = asio::redirect_error(asio::use_awaitable_t<>(), error);
  boost::beast::flat_buffer buffer;
  http::request<http::empty_body> request;
  client->expires_after(kPatience);
  co_await http::async_read(*client, buffer, request, noting_errors);

  http::response<http::string_body> response(http::status::ok, request.version());
  const std::string_view target = request.target();
  const bool is_scrape = !error && request.method() == http::verb::get &&
                         target.substr(0, target.find('?')) == "/metrics";
  if (++state->scrapes <= kMaxScrapes && is_scrape) {
    response.body() = co_await state->scrape();
  } else {
    response.result(is_scrape ? http::status::service_unavailable
                              : (error ? http::status::bad_request : http::status::not_found));
    response.body() = is_scrape ? "Too many scrapes are under way. Try again.\n"
                                : "pmud answers only GET /metrics.\n";
  }
  response.set(http::field::content_type, "text/plain; version=0.0.4; charset=utf-8");
  response.keep_alive(false);
  response.prepare_payload();
  co_await http::async_write(*client, response, noting_errors);
  --state->scrapes;
  state->clients.remove(client);
}

// Clients that say nothing make way for new ones, so they cannot keep Prometheus out.
Task<> AcceptAll(std::shared_ptr<State> state) {
  boost::system::error_code error;
  auto noting_errors = asio::redirect_error(asio::use_awaitable_t<>(), error);
  asio::steady_timer pause(state->acceptor.get_executor());
  while (state->acceptor.is_open()) {
    Tcp::socket socket = co_await state->acceptor.async_accept(noting_errors);
    if (!state->acceptor.is_open()) break;
    if (error) {
      pause.expires_after(std::chrono::milliseconds(100));
      co_await pause.async_wait(noting_errors);
      continue;
    }
    if (state->clients.size() == kMaxClients) {
      state->clients.front()->close();
      state->clients.pop_front();
    }
    StartTask(
        pause.get_executor(),
        Answer(state, state->clients.emplace_back(std::make_shared<Stream>(std::move(socket)))));
  }
}

}  // namespace

Result<std::unique_ptr<MetricsEndpoint>> MetricsEndpoint::Open(const Executor& executor,
                                                               const Endpoint& endpoint,
                                                               Scrape scrape) {
  auto state = std::make_shared<State>(State{Tcp::acceptor(executor), std::move(scrape)});
  Tcp::acceptor& acceptor = state->acceptor;
  boost::system::error_code error;
  const Tcp::endpoint place(asio::ip::make_address(endpoint.address, error), endpoint.port);
  if (!error) acceptor.open(place.protocol(), error);
  if (!error) acceptor.set_option(Tcp::acceptor::reuse_address(true), error);
  if (!error) acceptor.bind(place, error);
  if (!error) acceptor.listen(Tcp::acceptor::max_listen_connections, error);
  const auto url = [&](uint16_t port) {
    return fmt::format(
        fmt::runtime(place.address().is_v6() ? "http://[{}]:{}/metrics" : "http://{}:{}/metrics"),
        endpoint.address, port);
  };
  if (error) {
    return Error{fmt::format("cannot serve {}: {}. Choose another metrics.listen.",
                             url(endpoint.port), error.message()),
                 error.value()};
  }
  Log("metrics are at " + url(acceptor.local_endpoint(error).port()));
  StartTask(executor, AcceptAll(state));
  return std::make_unique<MetricsEndpoint>(std::move(state));
}

MetricsEndpoint::~MetricsEndpoint() {
  boost::system::error_code ignored;
  state_->acceptor.close(ignored);
  for (const std::shared_ptr<Stream>& client : state_->clients) client->socket().close(ignored);
}

}  // namespace pmud
