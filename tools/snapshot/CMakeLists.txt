find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

add_executable(snapshot-command
  copy.cpp
  examination.cpp
  main.cpp
  recover.cpp
  report.cpp)
set_target_properties(snapshot-command PROPERTIES OUTPUT_NAME snapshot)
target_compile_definitions(snapshot-command PRIVATE RELEASE="${PROJECT_VERSION}")
target_link_libraries(snapshot-command PRIVATE
  snapshot_core CLI11::CLI11 nlohmann_json::nlohmann_json)
