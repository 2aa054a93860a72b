# Gives the CUDA backend the headers of cudnn-frontend: from the system, or else out of NVIDIA's
# wheel. One minor version is accepted, since later ones bring code for NVRTC and build more slowly.
set(frontend_version 1.18)
set(frontend_sha256 382ea063b92cbfd5b442cb75ff8422932d78276aecf139e46713ed1ad3d07af4)
set(frontend_folder ${PROJECT_BINARY_DIR}/cudnn-frontend)

function(ooc_has_frontend folder result)
  set(numbers "")
  if(EXISTS ${folder}/cudnn_frontend_version.h)
    file(STRINGS ${folder}/cudnn_frontend_version.h lines REGEX "define .*(MAJOR|MINOR)_VERSION [0-9]")
    string(REGEX MATCHALL "[0-9]+" numbers "${lines}")
  endif()
  list(JOIN numbers . version)
  string(COMPARE EQUAL "${version}" ${frontend_version} matches)
  set(${result} ${matches} PARENT_SCOPE)
endfunction()

# Sets `problem` if it fails.
function(ooc_fetch_frontend problem)
  find_program(OOC_PIP_PYTHON NAMES python3 python)
  if(NOT OOC_PIP_PYTHON)
    set(${problem} "there is no Python to run pip" PARENT_SCOPE)
    return()
  endif()
  set(download ${frontend_folder}/download)
  file(REMOVE_RECURSE ${frontend_folder})
  # `pip install .` hides pip from the build through PYTHONPATH.
  set(run ${CMAKE_COMMAND} -E env --unset=PYTHONPATH --unset=PYTHONNOUSERSITE)
  set(python ${OOC_PIP_PYTHON})
  execute_process(COMMAND ${run} ${python} -m pip --version
    RESULT_VARIABLE lacks_pip OUTPUT_QUIET ERROR_QUIET)
  if(lacks_pip)  # A new environment has one.
    execute_process(COMMAND ${run} ${python} -m venv ${download}/env OUTPUT_QUIET ERROR_QUIET)
    set(python ${download}/env/bin/python)
  endif()
  # Every wheel has the same headers, so every machine takes the one whose hash is above.
  execute_process(
    COMMAND ${run} ${python} -m pip download --quiet --disable-pip-version-check --retries 1
      --no-deps --only-binary :all: --python-version 3.11 --platform manylinux_2_28_x86_64
      --dest ${download} nvidia-cudnn-frontend==${frontend_version}.0
    RESULT_VARIABLE failed OUTPUT_QUIET ERROR_VARIABLE errors ERROR_STRIP_TRAILING_WHITESPACE)
  file(GLOB wheel ${download}/*.whl)
  if(failed OR NOT wheel)
    set(${problem} "pip could not download it: ${errors}" PARENT_SCOPE)
    return()
  endif()
  file(SHA256 ${wheel} sha256)
  if(NOT sha256 STREQUAL frontend_sha256)
    set(${problem} "the wheel that pip downloaded has the wrong SHA-256" PARENT_SCOPE)
    return()
  endif()
  file(ARCHIVE_EXTRACT INPUT ${wheel} DESTINATION ${download})
  file(GLOB licence ${download}/*.dist-info/licenses/LICENSE.txt)
  file(COPY ${download}/include ${licence} DESTINATION ${frontend_folder})
  file(REMOVE_RECURSE ${download})
endfunction()

find_path(CUDNN_FRONTEND_INCLUDE_DIR cudnn_frontend.h HINTS ${CUDNN_INCLUDE_DIR})
set(frontend_headers ${CUDNN_FRONTEND_INCLUDE_DIR})
set(frontend_problem "")
ooc_has_frontend(${frontend_headers} has_frontend)
if(NOT has_frontend)
  set(frontend_headers ${frontend_folder}/include)
  ooc_has_frontend(${frontend_headers} has_frontend)
endif()
if(NOT has_frontend)
  message(STATUS "Fetching the headers of cudnn-frontend ${frontend_version} with pip")
  ooc_fetch_frontend(frontend_problem)
endif()

if(frontend_problem STREQUAL "")
  # BEFORE, since another version may lie beside cuDNN's own headers.
  target_include_directories(ooc-cuda-host SYSTEM BEFORE PRIVATE ${frontend_headers})
  target_compile_definitions(ooc-cuda-host PRIVATE OOC_HAS_CUDNN_FRONTEND)
else()
  string(CONCAT frontend_problem "cudnn-frontend ${frontend_version} was not found, and "
    "${frontend_problem}\nSet CUDNN_FRONTEND_INCLUDE_DIR to the folder of its cudnn_frontend.h.")
  if(NOT OOC_CUDA STREQUAL "AUTO")
    message(FATAL_ERROR "OOC_CUDA is on, but ${frontend_problem}")
  endif()
  message(WARNING "Every card will use cuDNN's legacy calls: ${frontend_problem}")
endif()
