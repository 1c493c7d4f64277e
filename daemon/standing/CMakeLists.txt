pmud_module(pmud_fleet
  SOURCES config_check.cc exposition.cc fleet.cc metrics_endpoint.cc probe_request.cc probe_totals.cc standing_probe.cc
  USES pmud_config pmud_session)
