from cfsim_app.lesson_page import render_lesson

render_lesson(4)
