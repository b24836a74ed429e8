"""Front ends under the old tools' names, with their arguments and output layouts."""
