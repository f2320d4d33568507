project(
  'nnvm', 'c', 'cython',
  meson_version: '>=1.4',
  default_options: ['buildtype=release', 'c_std=gnu11'],
)

py = import('python').find_installation(pure: false)
cc = meson.get_compiler('c')

numpy_include = run_command(
  py, '-c', 'import numpy; print(numpy.get_include())', check: true,
).stdout().strip()
# As a flag, because Meson refuses an include directory in a virtual environment inside the tree.
numpy_dep = declare_dependency(compile_args: [
  '-I' + numpy_include,
  '-DNPY_NO_DEPRECATED_API=NPY_2_0_API_VERSION',
  '-DNPY_TARGET_VERSION=NPY_2_0_API_VERSION',
])

subdir('nnvm/_core')

# Python files and stubs are installed as a whole, so a new module needs no entry here. Meson has no
# patterns to exclude by, hence this search for bytecode and other strays.
find_strays = '''
import pathlib, sys
package = pathlib.Path(sys.argv[1])
for path in package.rglob("*"):
    is_template = path.match("kernels/products.pyi")
    is_stray = path.suffix not in (".json", ".py", ".pyi", ".typed") or path.name == "render.py"
    if path.is_file() and (is_template or is_stray):
        print(path.relative_to(package))
'''
strays = run_command(py, '-c', find_strays, meson.project_source_root() / 'nnvm', check: true)

install_subdir(
  'nnvm',
  install_dir: py.get_install_dir(),
  install_tag: 'python-runtime',
  exclude_files: strays.stdout().splitlines(),
)
