doc_dir = get_option('datadir') / 'doc'

# The manual links to the examples, so they keep their places.
install_data('../README.md', install_dir: doc_dir / 'qcore')
install_subdir('../examples', install_dir: doc_dir / 'qcore', exclude_files: 'meson.build', exclude_directories: '__pycache__')
install_subdir('../docs', install_dir: doc_dir / 'qcore', exclude_files: ['meson.build', 'reference.toml.in'])

# Unless the option is enabled, the API reference is only made by `ninja reference`.
reference = get_option('reference').require(build_gir, error_message: 'it needs introspection')
gi_docgen = find_program('gi-docgen', required: reference)
if gi_docgen.found()
  pages = []
  foreach name, library : {'QCore': [qcore_gir, core_description], 'QCoreGst': [qcore_gst_gir, gst_lib_description]}
    settings = configure_file(
      input: 'reference.toml.in',
      output: name + '.toml',
      configuration: {'version': meson.project_version(), 'description': library[1]},
    )
    pages += custom_target(
      input: [library[0][0], settings],
      output: '@0@-@1@'.format(name, api_version),
      command: [gi_docgen, 'generate', '--quiet', '--fatal-warnings', '--no-namespace-dir',
        '--add-include-path', meson.project_build_root() / 'libqcore',
        '--config', '@INPUT1@', '--output-dir', '@OUTPUT@', '@INPUT0@'],
      build_by_default: reference.enabled(),
      install: reference.enabled(),
      install_dir: doc_dir / 'qcore-reference',
    )
  endforeach
  alias_target('reference', pages)
endif
