"""The code that runs inside every Python process of the user's command.

It is copied to a temporary folder and imported from there as `devport_probe`, so it may use only
the standard library and the user's torch. These modules run on Python 3.6, their packages on 3.8.
"""
