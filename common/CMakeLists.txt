pmud_module(pmud_common
  SOURCES
    capture_syntax.cc channel.cc copied_code.cc expression.cc fd.cc near_matches.cc process.cc quantities.cc
    result.cc signals.cc system_lookup.cc text.cc unix_socket.cc
    trace/container.cc trace/decoder.cc trace/encoder.cc trace/frame_scanner.cc
    trace/parse_cost.cc
  USES pmud_proto Boost::headers fmt::fmt PkgConfig::libzstd
  PRIVATE ZLIB::ZLIB)
