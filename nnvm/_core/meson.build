extensions = {
  'calls': ['dispatch', 'state_lock', 'tape', 'trees'],
  'codegen': ['avx2', 'avx512', 'backend', 'generator', 'microcode', 'runs'],
  'eager': ['operators', 'recording', 'storage', 'sweep'],
  'graph': [
    'colouring', 'composition', 'gradient', 'indexed_graph', 'inference', 'node', 'node_table',
    'rewrite', 'rules', 'source', 'values', 'windows',
  ],
  'kernels': [
    'callback', 'convolution', 'indexed', 'kernel', 'linalg', 'product', 'selection', 'sequences',
    'sparse',
  ],
  'runtime': [
    'allocator', 'control', 'instruction', 'loop', 'program', 'system', 'task', 'thread_pool',
  ],
  'schedule': [
    'address_space', 'body', 'call_site', 'finishing', 'fusion', 'interleaving', 'lowering',
    'memory', 'placement', 'schedule',
  ],
}

# Only the kernels gain from the highest level, which takes much longer to build.
optimization = get_option('optimization') == '3' ? '2' : get_option('optimization')
# These have loops over items of their own.
loop_flags = {'indexed': ['-ftree-vectorize', '-funroll-loops']}

foreach folder, names : extensions
  foreach name : names
    py.extension_module(
      name,
      folder / name + '.pyx',
      dependencies: [numpy_dep],
      include_directories: 'runtime',
      c_args: loop_flags.get(name, []),
      cython_args: ['-X', 'auto_pickle=False'],
      override_options: ['optimization=' + optimization],
      install: true,
      subdir: 'nnvm/_core' / folder,
    )
  endforeach
endforeach

subdir('kernels')
