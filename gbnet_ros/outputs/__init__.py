"""Writing: results, messages, markers, pictures and output folders."""

__all__ = [
    "autoware",
    "bag_writer",
    "messages",
    "moveit",
    "output_frame",
    "result_folder",
    "results",
    "staging",
]
