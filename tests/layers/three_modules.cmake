# Checks the layers of three made-up modules. FAULT is none, cycle or leak.
cmake_minimum_required(VERSION 3.25)
include(${CMAKE_CURRENT_LIST_DIR}/../../cmake/Layers.cmake)

pmud_record_module(top PUBLIC middle NEVER_SEES bottom)
if(FAULT STREQUAL leak)
  pmud_record_module(middle PUBLIC bottom)
else()
  pmud_record_module(middle PRIVATE bottom)
endif()
if(FAULT STREQUAL cycle)
  pmud_record_module(bottom PRIVATE top)
else()
  pmud_record_module(bottom)
endif()

pmud_check_layers()
message(STATUS "the layers are accepted")
