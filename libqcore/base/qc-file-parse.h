/* JSON and YAML files, within the limits that keep their libraries safe and quick. Errors name the
 * file. Nothing here is exported: a module compiles qc-file-parse.c itself. */
#pragma once

#include <json-glib/json-glib.h>
#include <yaml.h>

JsonNode *qc_file_read_json(const char *path, GError **error);

/* Fills a document that is zeroed. That of an empty file has no root. */
gboolean qc_file_read_yaml(const char *path, yaml_document_t *document, GError **error);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(yaml_document_t, yaml_document_delete)
