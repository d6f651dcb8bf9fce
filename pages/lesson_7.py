from cfsim_app.lesson_page import show_lesson

show_lesson(7)
