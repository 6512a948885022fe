"""This package makes the reports on sweeps and on models: their tables, their charts and the pages that hold them.

Start at `sweep_report.sweep_page` or `model_report.render_model_report`. Each fills a `page.Page` with blocks.
"""
