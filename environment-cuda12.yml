# Everything that `make cuda12` builds with. CUDA 12.9 and cuDNN 9.10 are the last to serve Maxwell,
# Pascal and Volta cards.
channels: [conda-forge, nodefaults]
dependencies:
  - cuda-version=12.9
  - cuda-cudart-dev
  - cuda-cuobjdump
  - cuda-nvcc
  - cuda-nvdisasm
  - cuda-nvtx-dev
  - libcublas-dev
  - cudnn=9.10.2
  - gxx=13
  - cmake>=3.22
  - ninja
  - pip  # For the headers of cudnn-frontend.
  - cli11=2
  - fmt=11
  - gmock=1
  - hdf5=1.14=nompi*
  - giflib
  - leptonica
  - libexif
  - libtiff
  - libjpeg-turbo
  - libonnx
  - libpng
  - libprotobuf
  - libwebp-base
  - openjpeg
  - zlib
  - nlohmann_json=3
  - onednn=3=omp*
  - tbb-devel
